# Builds the mock CUDA in OUT, for tools/with-mock-cuda.
FLAGS = -std=c++17 -Wall -Wextra -Werror -fPIC -pthread -I../../src
HEADERS = $(wildcard *.h) $(wildcard ../../src/cuda/*.h)

all: $(OUT)/driver/libcuda.so.1 $(OUT)/nvrtc/libnvrtc.so.13 $(OUT)/nvrtc/libnvrtc-builtins.so.13.0 \
  $(OUT)/driver/libcublasLt.so.13 $(OUT)/kernels/stamp

$(OUT)/driver $(OUT)/nvrtc:
	mkdir -p $@

# Kernels are kept from run to run, until the way to build them changes.
$(OUT)/kernels/stamp: device.h kernel.h build-kernel
	rm -rf $(@D)
	mkdir -p $(@D)
	touch $@

$(OUT)/grid.o $(OUT)/warp.o: FLAGS += -O2 -march=native -fcf-protection=none \
  -fno-semantic-interposition

$(OUT)/%.o: %.cc $(HEADERS) | $(OUT)/driver
	g++ $(FLAGS) -DMOCK_FOLDER='"$(OUT)"' -DMOCK_SOURCES='"$(CURDIR)"' -c $< -o $@

$(OUT)/driver/libcuda.so.1: $(OUT)/driver.o $(OUT)/launch.o $(OUT)/grid.o $(OUT)/warp.o
	g++ -shared -pthread -Wl,-Bsymbolic,-soname,libcuda.so.1 $^ -ldl -o $@

$(OUT)/driver/libcublasLt.so.13: $(OUT)/cublas.o $(OUT)/driver/libcuda.so.1
	g++ -shared -Wl,-Bsymbolic $^ -o $@

$(OUT)/nvrtc/libnvrtc.so.13: $(OUT)/nvrtc.o | $(OUT)/nvrtc
	g++ -shared -Wl,-Bsymbolic $^ -ldl -o $@

$(OUT)/nvrtc/libnvrtc-builtins.so.13.0: | $(OUT)/nvrtc
	g++ -shared -Wl,-soname,$(@F) -x c++ /dev/null -o $@
