#version 450
#include "convolution_direct.glsl"
