#version 450
#extension GL_EXT_bfloat16 : require
#define HALF bfloat16_t
#include "halo.glsl"
