#version 450
#include "gemm.glsl"
#include "tiled.glsl"
