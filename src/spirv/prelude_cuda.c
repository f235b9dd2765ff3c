// All that a kernel needs of CUDA, besides its keywords and the functions of C's math.h.
// A host compiler can run the text if it defines VG_EMULATED and the functions that hold PTX.
#include <stddef.h>

#include "spirv/prelude.h"

#define MACRO(name, rest)                                                                          \
  { name, "#define " name rest "\n" }
#define PTX(type, name, rest)                                                                      \
  {                                                                                                \
    name,                                                                                          \
        "#ifndef VG_EMULATED\nstatic __device__ __forceinline__ " type " " name rest "\n#endif\n"  \
  }
#define PTX_MACRO(name, rest)                                                                      \
  { name, "#ifndef VG_EMULATED\n#define " name rest "\n#endif\n" }
#define ORDERING(name, parameters, instruction)                                                    \
  PTX_MACRO(name, parameters " asm volatile(\"" instruction ";\" ::: \"memory\")")
#define APPROXIMATION(name, instruction)                                                           \
  PTX("float", name,                                                                               \
      "(float x) { asm(\"" instruction " %0, %1;\" : \"=f\"(x) : \"f\"(x)); return x; }")

// Lane 8 m + r gives the address of row r of matrix m: eight halves. Lane 4 g + t gets halves 2 t
// and 2 t + 1 of row g of each matrix, or of column g if it is transposed.
#define LOAD_MATRICES(name, option)                                                                \
  PTX("uint4", name,                                                                               \
      "(const void *row) {\n"                                                                      \
      "  uint4 r;\n"                                                                               \
      "  asm volatile(\"ldmatrix.sync.aligned.m8n8.x4" option ".shared.b16 {%0,%1,%2,%3}, [%4];\"" \
      "\n    : \"=r\"(r.x), \"=r\"(r.y), \"=r\"(r.z), \"=r\"(r.w)\n"                               \
      "    : \"r\"((u32)__cvta_generic_to_shared(row)) : \"memory\");\n"                           \
      "  return r;\n}")

#define MMA_START                                                                                  \
  "(u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1, float c0, float c1, float c2, float c3) {\n"
#define MMA(shape, type, places, factors)                                                          \
  "  asm volatile(\"mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 \"\n"             \
  "    \"{%0,%1,%2,%3}, " places ", {%0,%1,%2,%3};\"\n"                                            \
  "    : \"+f\"(c0), \"+f\"(c1), \"+f\"(c2), \"+f\"(c3) : " factors ");\n"
#define MMA_16(type)                                                                               \
  MMA("m16n8k16", type, "{%4,%5,%6,%7}, {%8,%9}",                                                  \
      "\"r\"(a0), \"r\"(a1), \"r\"(a2), \"r\"(a3), \"r\"(b0), \"r\"(b1)")
#define MMA_8(a, b, c)                                                                             \
  MMA("m16n8k8", "f16", "{%4,%5}, {%6}", "\"r\"(" a "), \"r\"(" b "), \"r\"(" c ")")
#define MMA_END "  return make_float4(c0, c1, c2, c3);\n}"

const spv_definition spv_cuda_prelude[] = {
    {"", "typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;\n"
         "typedef unsigned long long u64; typedef int i32; typedef long long i64;\n"},
    MACRO("VG_KERNEL", "(x, y, z) extern \"C\" __global__ void __launch_bounds__(x * y * z)"),
    MACRO("VG_RESIDENT_KERNEL",
          "(x, y, z, groups) extern \"C\" __global__ void __launch_bounds__(x * y * z, groups)"),
    MACRO("VG_SHARED", " __shared__"),
    MACRO("vg_global", "(T, address) (*(T *)__cvta_global_to_generic(address))"),
    MACRO("vg_shared", "(T, array, at, more) (*(T *)((char *)array + (i32)(at) + (i32)(more)))"),
    MACRO("vg_private", "(T, array, at, more) (*(T *)((char *)array + (i32)(at) + (i32)(more)))"),
    MACRO("vg_thread", "(axis, number) threadIdx.axis"),
    MACRO("vg_group", "(axis, number) blockIdx.axis"),
    MACRO("vg_grid", "(axis, number) gridDim.axis"),
    MACRO("vg_pair", " make_uint2"),
    MACRO("vg_quad", " make_uint4"),

    // Waits for the kernels before this one, then lets those after it start; see cuda/graph.c.
    {"vg_begin", "#if __CUDA_ARCH__ >= 900 && !defined VG_EMULATED\n"
                 "#define vg_begin() asm volatile(\"griddepcontrol.wait; "
                 "griddepcontrol.launch_dependents;\" ::: \"memory\")\n"
                 "#else\n#define vg_begin()\n#endif\n"},
    MACRO("vg_barrier", " __syncthreads"),
    MACRO("vg_fence_group", " __threadfence_block"),
    MACRO("vg_fence_device", " __threadfence"),
    MACRO("vg_atomic", "(cuda, opencl) atomic##cuda"),
    MACRO("vg_meet", "(mask) __syncwarp(mask)"),
    MACRO("vg_active", " __activemask"),
    MACRO("vg_ballot", " __ballot_sync"),
    MACRO("vg_shuffle", " __shfl_sync"),
    MACRO("vg_butterfly", "(x, bit) __shfl_xor_sync(0xffffffffu, x, bit)"),

    MACRO("vg_f32", " __uint_as_float"),
    MACRO("vg_u32", " __float_as_uint"),
    MACRO("vg_f64", "(x) __longlong_as_double((i64)(x))"),
    MACRO("vg_u64", "(x) ((u64)__double_as_longlong(x))"),
    MACRO("vg_float_to_i32", " __float2int_rz"),
    MACRO("vg_float_to_u32", " __float2uint_rz"),
    MACRO("vg_double_to_i64", " __double2ll_rz"),
    MACRO("vg_double_to_u64", " __double2ull_rz"),
    MACRO("vg_leading_zeros", "(x) ((u32)__clz((i32)(x)))"),
    MACRO("vg_count_bits", "(x) ((u32)__popc(x))"),

    // As assembly, so that the compiler does not keep each multiple of a step in registers.
    PTX("u64", "vg_past_halves",
        "(u64 address, u32 count) {\n"
        "  asm(\"mad.wide.u32 %0, %1, 2, %0;\" : \"+l\"(address) : \"r\"(count));\n"
        "  return address;\n}"),
    PTX("float", "vg_divide",
        "(float a, float b) {\n"
        "  asm(\"div.full.f32 %0, %1, %2;\" : \"=f\"(a) : \"f\"(a), \"f\"(b));\n"
        "  return a;\n}"),
    APPROXIMATION("vg_exp2", "ex2.approx.ftz.f32"),
    APPROXIMATION("vg_log2", "lg2.approx.f32"),
    APPROXIMATION("vg_sqrt", "sqrt.approx.f32"),
    APPROXIMATION("vg_inverse_sqrt", "rsqrt.approx.f32"),
    MACRO("vg_natural_exp", "(x) vg_exp2((x) * 1.44269504f)"),
    MACRO("vg_natural_log", "(x) (vg_log2(x) * 0.693147181f)"),

    // Of the low 16 bits.
    PTX("float", "vg_from_f16",
        "(u32 bits) {\n"
        "  float x;\n"
        "  asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(x) : \"h\"((u16)bits));\n"
        "  return x;\n}"),
    // Both round to the nearest, ties to even.
    PTX("u32", "vg_pack_f16",
        "(float low, float high) {\n"
        "  u32 r;\n"
        "#if __CUDA_ARCH__ >= 800\n"
        "  asm(\"cvt.rn.f16x2.f32 %0, %2, %1;\"\n"
        "#else\n"
        "  asm(\"{.reg .b16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, "
        "h};}\"\n"
        "#endif\n"
        "    : \"=r\"(r) : \"f\"(low), \"f\"(high));\n"
        "  return r;\n}"),
    PTX("u32", "vg_pack_bf16",
        "(float low, float high) {\n"
        "  u32 r;\n"
        "#if __CUDA_ARCH__ >= 800\n"
        "  asm(\"cvt.rn.bf16x2.f32 %0, %2, %1;\" : \"=r\"(r) : \"f\"(low), \"f\"(high));\n"
        "#else\n"
        "  u32 l = __float_as_uint(low), h = __float_as_uint(high);\n"
        "  r = (low != low ? 0x7fff : l + 0x7fff + (l >> 16 & 1) >> 16) |\n"
        "      (high != high ? 0x7fff : h + 0x7fff + (h >> 16 & 1) >> 16) << 16;\n"
        "#endif\n"
        "  return r;\n}"),

    LOAD_MATRICES("vg_load_matrices", ""),
    LOAD_MATRICES("vg_load_transposed", ".trans"),
    PTX("float4", "vg_mma_f16",
        MMA_START "#if __CUDA_ARCH__ >= 800\n" MMA_16("f16") "#else\n" MMA_8("a0", "a1", "b0")
            MMA_8("a2", "a3", "b1") "#endif\n" MMA_END),
    PTX("float4", "vg_mma_bf16", MMA_START MMA_16("bf16") MMA_END),

    // A descriptor's low word is `at + more`, and holds the step along k; its high word is the step
    // along n. It is made in the assembly, or the compiler would keep each one in registers.
    PTX_MACRO(
        "vg_warpgroup_product",
        "(type, n, adds, turns, matrices, low, high, a0, a1, a2, a3, array, at, more, step, \\\n"
        "  ...) asm volatile(\"{.reg .b32 low; .reg .b64 b; add.u32 low, \" low \";\" \\\n"
        "  \"mov.b64 b, {low, \" high \"}; wgmma.mma_async.sync.aligned.m64n\" #n \\\n"
        "  \"k16.f32.\" #type \".\" #type \" \" matrices \", b, \" #adds \", 1, 1, \" #turns \\\n"
        "  \";}\" : __VA_ARGS__ : \"r\"(a0), \"r\"(a1), \"r\"(a2), \"r\"(a3), \\\n"
        "  \"r\"((u32)__cvta_generic_to_shared(array) / 16 + at), \"n\"(more), \"n\"(step) \\\n"
        "  : \"memory\")"),
    PTX_MACRO("vg_old_sum", "(x) \"+f\"(x)"),
    PTX_MACRO("vg_new_sum", "(x) \"=f\"(x)"),
    PTX("float", "vg_pin_float", "(float x) { asm volatile(\"\" : \"+f\"(x)); return x; }"),
    PTX("u32", "vg_pin_word", "(u32 x) { asm volatile(\"\" : \"+r\"(x)); return x; }"),
    PTX("void", "vg_copy_octet",
        "(uint4 *to, const uint4 *from) {\n"
        "  asm volatile(\"cp.async.cg.shared.global [%0], [%1], 16;\" ::\n"
        "    \"r\"((u32)__cvta_generic_to_shared(to)), \"l\"(__cvta_generic_to_global(from)) : "
        "\"memory\");\n}"),
    ORDERING("vg_await_copies", "()", "cp.async.wait_all"),
    ORDERING("vg_warpgroup_publish", "()", "fence.proxy.async.shared::cta"),
    ORDERING("vg_warpgroup_begin", "()", "wgmma.fence.sync.aligned"),
    ORDERING("vg_warpgroup_commit", "()", "wgmma.commit_group.sync.aligned"),
    ORDERING("vg_warpgroup_wait", "(pending)", "wgmma.wait_group.sync.aligned \" #pending \""),
    {NULL, NULL}};
