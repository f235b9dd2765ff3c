#version 450
#include "convolution.glsl"
#include "tiled.glsl"
