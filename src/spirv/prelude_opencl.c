// All that a kernel needs of OpenCL C, besides its math functions. It needs no extension, except
// for doubles.
#include <stddef.h>

#include "spirv/prelude.h"

#define MACRO(name, rest)                                                                          \
  { name, "#define " name rest "\n" }

const spv_definition spv_opencl_prelude[] = {
    {"", "#pragma OPENCL FP_CONTRACT OFF\n"
         "typedef uchar u8; typedef ushort u16; typedef uint u32;\n"
         "typedef ulong u64; typedef int i32; typedef long i64;\n"},
    {"double", "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"},
    MACRO("VG_KERNEL", "(x, y, z) __kernel __attribute__((reqd_work_group_size(x, y, z))) void"),
    MACRO("VG_SHARED", " __local"),
    MACRO("vg_global", "(T, address) (*(__global T *)(address))"),
    MACRO("vg_shared",
          "(T, array, at, more) (*(__local T *)((__local char *)array + (i32)(at) + (i32)(more)))"),
    MACRO("vg_private", "(T, array, at, more) (*(__private T *)((__private char *)array + "
                        "(i32)(at) + (i32)(more)))"),
    MACRO("vg_thread", "(axis, number) ((u32)get_local_id(number))"),
    MACRO("vg_group", "(axis, number) ((u32)get_group_id(number))"),
    MACRO("vg_grid", "(axis, number) ((u32)get_num_groups(number))"),
    MACRO("vg_pair", " (uint2)"),
    MACRO("vg_quad", " (uint4)"),

    MACRO("vg_barrier", "() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"),
    MACRO("vg_fence_group", "() mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"),
    // mem_fence() need not reach beyond the group.
    {"vg_fence_device",
     "#if defined(__NV_CL_C_VERSION) || defined(cl_nv_pragma_unroll)\n"
     "#define vg_fence_device() asm volatile(\"membar.gl;\" ::: \"memory\")\n"
     "#elif __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_atomic_scope_device)\n"
     "#define vg_fence_device() \\\n"
     "  atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acq_rel, memory_scope_device)\n"
     "#else\n"
     "#define vg_fence_device() mem_fence(CLK_GLOBAL_MEM_FENCE)\n"
     "#endif\n"},
    MACRO("vg_atomic", "(cuda, opencl) atomic_##opencl"),

    MACRO("vg_f32", "(x) as_float((u32)(x))"),
    MACRO("vg_u32", " as_uint"),
    MACRO("vg_f64", "(x) as_double((u64)(x))"),
    MACRO("vg_u64", " as_ulong"),
    MACRO("vg_float_to_i32", " convert_int_sat"),
    MACRO("vg_float_to_u32", " convert_uint_sat"),
    MACRO("vg_double_to_i64", " convert_long_sat"),
    MACRO("vg_double_to_u64", " convert_ulong_sat"),
    MACRO("vg_leading_zeros", " clz"),
    MACRO("vg_count_bits", " popcount"),

    MACRO("vg_divide", "(a, b) ((a) / (b))"),
    MACRO("vg_exp2", " exp2"),
    MACRO("vg_log2", " log2"),
    MACRO("vg_sqrt", " sqrt"),
    MACRO("vg_inverse_sqrt", " rsqrt"),
    MACRO("vg_natural_exp", " exp"),
    MACRO("vg_natural_log", " log"),

    {"vg_from_f16", "float vg_from_f16(u32 bits) {\n"
                    "  u16 low = (u16)bits;\n"
                    "  return vload_half(0, (__private const half *)&low);\n}\n"},
    {"vg_pack_f16", "u32 vg_pack_f16(float low, float high) {\n"
                    "  u16 bits[2];\n"
                    "  vstore_half_rte(low, 0, (__private half *)bits);\n"
                    "  vstore_half_rte(high, 1, (__private half *)bits);\n"
                    "  return bits[0] | (u32)bits[1] << 16;\n}\n"},
    {NULL, NULL}};
