// The mock libcuda's modules, launches and graphs. These variables make it fake:
//   MOCK_CUDA_FAULT=700      the lasting error that each launch meets from now on
//   MOCK_CUDA_PTX_ERROR=221  what loading PTX returns
#include <dlfcn.h>
#include <limits.h>
#include <memory>
#include <stdio.h>
#include <string.h>
#include <vector>

#include "driver.h"
#include "kernel.h"

struct CUfunc_st {
  const mock_kernel *kernel;
  const char *name;
};
struct CUmod_st {
  CUfunc_st function;
};

namespace {

enum { NO_BINARY_FOR_GPU = 209, UNSUPPORTED_PTX_VERSION = 222, NOT_FOUND = 500 };

// Stands in for the PTX in src/cuda/mover.c.
void move_words(void *const *parameters) {
  const cu_moves &all = *(const cu_moves *)parameters[0];
  const auto &move = all.move[blockIdx.y];
  if ((move.to | move.from) % 4) mock_fault(MOCK_MISALIGNED_ADDRESS, "a misaligned move");
  const uint32_t *from = move.is_write ? all.words + move.from / 4 : (const uint32_t *)move.from;
  for (uint32_t i = threadIdx.x; i < CU_WORDS_PER_GROUP; i += CU_MOVER_THREADS) {
    const uint32_t at = blockIdx.x * CU_WORDS_PER_GROUP + i;
    if (at < move.count) ((uint32_t *)move.to)[at] = from[at];
  }
}
char no_shared_memory;
const mock_kernel mover = {{sizeof(cu_moves), 0}, &no_shared_memory, &no_shared_memory, move_words};

// It has its own copy of the parameters.
struct launch {
  const mock_kernel *kernel = nullptr;
  mock_index grid, block;
  std::vector<char> values[2];
  std::function<void()> library_work; // in place of a kernel

  cu_result fill(const cu_launch &l) {
    if (!l.function) return INVALID_HANDLE;
    kernel = l.function->kernel;
    grid = {l.groups[0], l.groups[1], l.groups[2]};
    block = {l.group_size[0], l.group_size[1], l.group_size[2]};
    const double threads = 1.0 * block.x * block.y * block.z;
    if (!threads || threads > 1024 || block.z > 64 || !grid.x || !grid.y || !grid.z ||
        grid.x > INT_MAX || grid.y > 65535 || grid.z > 65535 || l.dynamic_shared_bytes || l.extra) {
      return INVALID_VALUE;
    }
    for (int i = 0; i < 2 && kernel->parameter_bytes[i]; i++) {
      const char *value = (const char *)l.parameters[i];
      values[i].assign(value, value + kernel->parameter_bytes[i]);
    }
    return 0;
  }

  cu_result run() const {
    if (library_work) library_work();
    void *const parameters[] = {(void *)values[0].data(), (void *)values[1].data()};
    return kernel ? mock_run_grid(kernel, grid, block, parameters) : 0;
  }
};

using launches = std::shared_ptr<std::vector<launch>>;

cu_result start(launches list, cu_stream stream) {
  if (!stream) return INVALID_HANDLE;
  enqueue([list, fault = cu_result(setting("MOCK_CUDA_FAULT", 0))] {
    cu_result error = fault;
    for (size_t i = 0; i < list->size() && !error; i++) error = (*list)[i].run();
    return error;
  });
  return 0;
}

} // namespace

struct CUgraphNode_st {
  cu_graph graph;
  launch work;
  std::vector<cu_node> followers;
  size_t awaited;
};
struct CUgraph_st {
  std::vector<std::unique_ptr<CUgraphNode_st>> nodes;
};
struct CUgraphExec_st {
  launches in_order;
};

cu_result cuStreamBeginCapture_v2(cu_stream stream, int) {
  NEEDS_CONTEXT;
  return stream->captured ? INVALID_VALUE : (stream->captured = new CUgraph_st, 0);
}

cu_result cuStreamEndCapture(cu_stream stream, cu_graph *graph) {
  *graph = stream->captured;
  stream->captured = nullptr;
  return *graph ? 0 : INVALID_VALUE;
}

cu_result start_library_work(std::function<void()> work, cu_stream stream) {
  NEEDS_CONTEXT;
  const launches one = std::make_shared<std::vector<launch>>(1);
  one->front().library_work = std::move(work);
  if (!stream->captured) return start(one, stream);
  stream->captured->nodes.emplace_back(new CUgraphNode_st{stream->captured, one->front(), {}, 0});
  return 0;
}

// An image from the mock NVRTC names a shared library.
cu_result cuModuleLoadData(cu_module *module, const void *image) {
  NEEDS_CONTEXT;
  const char *text = (const char *)image;
  const bool is_ptx = memcmp(text, "\177ELF", 4) != 0;
  if (const cu_result error = is_ptx ? setting("MOCK_CUDA_PTX_ERROR", 0) : 0) return error;
  if (is_ptx && strstr(text, ".entry vg_move(")) {
    return *module = new CUmod_st{{&mover, "vg_move"}}, 0;
  }
  int version, architecture, used = 0;
  if (sscanf(text + 4, " mock %d %d %n", &version, &architecture, &used) != 2) return INVALID_IMAGE;
  if (is_ptx && version > driver_version()) return UNSUPPORTED_PTX_VERSION;
  if (version / 1000 > driver_version() / 1000) return INVALID_IMAGE;
  const int gpu = open_architecture();
  if (architecture > gpu || (!is_ptx && architecture / 10 != gpu / 10)) return NO_BINARY_FOR_GPU;
  void *library = dlopen(text + 4 + used, RTLD_NOW | RTLD_LOCAL);
  const auto *kernel = library ? (const mock_kernel *)dlsym(library, "mock_entry") : nullptr;
  if (!kernel || kernel->shared_end - kernel->shared > MOST_SHARED_BYTES) return INVALID_IMAGE;
  return *module = new CUmod_st{{kernel, "vg_kernel"}}, 0;
}

cu_result cuModuleGetFunction(cu_function *function, cu_module module, const char *name) {
  NEEDS_CONTEXT;
  return strcmp(name, module->function.name) ? NOT_FOUND : (*function = &module->function, 0);
}

cu_result cuModuleUnload(cu_module module) { return delete module, context_error(); }

cu_result cuLaunchKernel(cu_function function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                         unsigned by, unsigned bz, unsigned shared_bytes, cu_stream stream,
                         void **parameters, void **extra) {
  NEEDS_CONTEXT;
  const launches one = std::make_shared<std::vector<launch>>(1);
  const cu_result error =
      one->front().fill({function, {gx, gy, gz}, {bx, by, bz}, shared_bytes, parameters, extra});
  return error ? error : start(one, stream);
}

cu_result cuGraphCreate(cu_graph *graph, unsigned flags) {
  return flags ? INVALID_VALUE : (*graph = new CUgraph_st, 0);
}

cu_result cuGraphAddEmptyNode(cu_node *node, cu_graph graph, const cu_node *before, size_t count) {
  graph->nodes.emplace_back(*node = new CUgraphNode_st{graph, {}, {}, count});
  for (size_t i = 0; i < count; i++) {
    if (!before[i] || before[i] == *node || before[i]->graph != graph) return INVALID_VALUE;
    auto &followers = before[i]->followers;
    if (!followers.empty() && followers.back() == *node) return INVALID_VALUE;
    followers.push_back(*node);
  }
  return 0;
}

cu_result cuGraphAddKernelNode(cu_node *node, cu_graph graph, const cu_node *before, size_t count,
                               const cu_launch *work) {
  NEEDS_CONTEXT;
  const cu_result error = cuGraphAddEmptyNode(node, graph, before, count);
  return error ? error : (*node)->work.fill(*work);
}

cu_result cuGraphAddChildGraphNode(cu_node *node, cu_graph graph, const cu_node *before,
                                   size_t count, cu_graph child) {
  if (child->nodes.size() != 1) return INVALID_VALUE;
  const cu_result error = cuGraphAddEmptyNode(node, graph, before, count);
  return error ? error : ((*node)->work = child->nodes[0]->work, 0);
}

// The newest node that is ready runs first, so a missing edge gives wrong numbers. It uses the
// graph up, since we instantiate each once.
cu_result cuGraphInstantiateWithFlags(cu_graph_exec *executable, cu_graph graph,
                                      unsigned long long flags) {
  NEEDS_CONTEXT;
  if (flags) return INVALID_VALUE;
  const launches list = std::make_shared<std::vector<launch>>();
  std::vector<cu_node> ready;
  for (const auto &node : graph->nodes) {
    if (!node->awaited) ready.push_back(node.get());
  }
  while (!ready.empty()) {
    const cu_node node = ready.back();
    ready.pop_back();
    list->push_back(std::move(node->work));
    for (cu_node follower : node->followers) {
      if (!--follower->awaited) ready.push_back(follower);
    }
  }
  return *executable = new CUgraphExec_st{list}, 0;
}

cu_result cuGraphLaunch(cu_graph_exec executable, cu_stream stream) {
  NEEDS_CONTEXT;
  return start(executable->in_order, stream);
}

cu_result cuGraphExecDestroy(cu_graph_exec executable) {
  return delete executable, context_error();
}
cu_result cuGraphDestroy(cu_graph graph) { return delete graph, 0; }
