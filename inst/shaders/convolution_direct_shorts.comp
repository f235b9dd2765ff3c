#version 450
#define SHORTS
#include "convolution_direct.glsl"
