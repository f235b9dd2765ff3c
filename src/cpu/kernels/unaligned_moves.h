// On Windows, GCC may move a wide vector to the stack with an instruction that needs more alignment
// than the stack has (GCC bug 54412). These assembler macros turn each such instruction into its
// unaligned twin, which is as fast. The assembler has a flag for that, but it is not portable.
#ifndef VG_KERNELS_UNALIGNED_MOVES_H
#define VG_KERNELS_UNALIGNED_MOVES_H

#if defined(_WIN32) && !defined(__clang__)

#define REPLACE_MOVE(aligned, unaligned)                                                           \
  ".macro " #aligned " operands:vararg\n" #unaligned " \\operands\n.endm\n"

// Link-time optimization gathers every file's macros in one place, and leaves other code without.
__asm__(".ifdef .Lhas_unaligned_moves\n"
        ".error \"On Windows, install vulkgrad without link-time optimization: --no-use-LTO\"\n"
        ".endif\n"
        ".set .Lhas_unaligned_moves, 1");
__asm__(REPLACE_MOVE(vmovaps, vmovups));
__asm__(REPLACE_MOVE(vmovapd, vmovupd));
__asm__(REPLACE_MOVE(vmovdqa, vmovdqu));
__asm__(REPLACE_MOVE(vmovdqa32, vmovdqu32));
__asm__(REPLACE_MOVE(vmovdqa64, vmovdqu64));

#endif

#endif
