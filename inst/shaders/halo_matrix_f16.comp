#version 450
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define HALF float16_t
#include "halo.glsl"
