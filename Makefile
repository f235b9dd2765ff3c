# Everything is built in out/. On Debian and Ubuntu, each target installs what it lacks.
LIBRARY := $(CURDIR)/out/library
SOURCES := DESCRIPTION NAMESPACE LICENSE configure cleanup src/Makevars.in \
  $(wildcard R/*.R man/*.Rd inst/*/* src/*.c src/*/*.[ch] src/*/*.def src/*/*.R src/cpu/kernels/*.h)
INSTALLED := $(LIBRARY)/vulkgrad/DESCRIPTION
TARBALL := out/dist/vulkgrad_$(shell sed -n 's/^Version: //p' DESCRIPTION).tar.gz
RSCRIPT := R_LIBS="$(LIBRARY)$${R_LIBS:+:$$R_LIBS}" Rscript
CURRENT := tools/with-current env R_LIBS="$(CURDIR)/out/check/vulkgrad.Rcheck"

MINIMAL_TESTS := ^(half|ops|ops-f16|ops-bf16|op-(attention|image|index|product|reduce)|optim|layer-stochastic)$$

.PHONY: library demo test test-minimal test-opencl test-cuda test-current test-installs test-ports \
  sanitize fuzz bench lint dist check check-code check-all docs clean

demo: $(INSTALLED)
	tools/install-missing demo
	$(RSCRIPT) inst/examples/fashion-mnist.R

test: $(INSTALLED)
	tools/install-missing test
	$(RSCRIPT) tools/run-tests.R '$(value FILTER)'

# The least that Vulkan guarantees, lavapipe's other subgroup width, and guards round every buffer.
test-minimal: $(INSTALLED)
	tools/install-missing test
	VULKGRAD_MINIMAL_DEVICE=1 VULKGRAD_GUARD=1 LP_NATIVE_VECTOR_WIDTH=128 \
	  $(RSCRIPT) tools/run-tests.R '$(or $(value FILTER),$(MINIMAL_TESTS))'

# Optimizing would take half of the time.
test-opencl: $(INSTALLED)
	tools/install-missing test opencl
	POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable tools/with-pocl env \
	  $(RSCRIPT) tools/run-tests.R '$(or $(value FILTER),^(op-|ops$$|compile$$|compile-(ops|passes)|kernel|printed))'

# Printed kernels, built by the host's compiler, under a mock of CUDA's driver.
test-cuda: $(INSTALLED)
	tools/install-missing test
	tools/with-mock-cuda env $(RSCRIPT) tools/run-tests.R '$(or $(value FILTER),^cuda$$)'

# The check installs a tarball, and these tests use that copy. MOCKS has CUDA's architectures, each
# with its share of the tests.
test-current: MOCKS ?= 80:1/1 90:1/1
test-current: check-code
	$(CURRENT) VULKGRAD_TEST_NEEDS_TENSOR_CORES=1 VULKGRAD_TEST_PLACEMENTS='gpu f16' \
	  Rscript tools/run-tests.R '$(or $(value FILTER),^(half|op-(attention|image))$$)'
	for mock in $(MOCKS); do tools/with-mock-cuda $(CURRENT) MOCK_CUDA_GPUS=$${mock%:*} \
	  VULKGRAD_TEST_SHARE=$${mock#*:} \
	  VULKGRAD_TEST_PLACEMENTS='gpu bf16' Rscript tools/run-tests.R '^op-(attention|image)$$' || exit; done
	$(CURRENT) VULKGRAD_TEST_NEEDS_TENSOR_CORES=1 tools/mock-vulkan/run \
	  Rscript tools/run-tests.R '^vulkan-drivers$$'
	$(CURRENT) Rscript tools/run-tests.R '^(parallel|tidymodels|lift|mlr3|vetiver|workers)$$'

test-installs: $(TARBALL)
	tools/install-missing build installs
	tools/test-installs

test-ports: $(INSTALLED) $(TARBALL)
	tools/install-missing ports
	tools/test-ports "$(LIBRARY)"

sanitize:
	tools/install-missing build test
	tools/sanitize '$(value FILTER)'

# Each parser gets SECONDS. A larger allocation fails, and more memory in all ends the process.
fuzz:
	tools/install-missing build test
	VULKGRAD_FUZZ_SECONDS=$(or $(SECONDS),600) \
	  ASAN_OPTIONS=max_allocation_size_mb=512:hard_rss_limit_mb=3072 \
	  tools/sanitize '$(or $(value FILTER),^fuzz-)'

# PYTHON names an interpreter that has PyTorch, JAX and optax; DEVICE is cpu or gpu.
bench: DEVICE ?= cpu
bench: $(INSTALLED)
	tools/install-missing demo test
	for part in steps serving; do $(RSCRIPT) bench/zoo.R $(DEVICE) $$part $(or $(SEED),14) || exit; done
	for script in kernels report fit memory start stochastic scaling sizes sweep; do \
	  $(RSCRIPT) bench/$$script.R $(DEVICE) || exit; done
	[ "$(DEVICE)" = cpu ] || { $(RSCRIPT) bench/drivers.R && $(RSCRIPT) bench/race.R; }
	$(RSCRIPT) bench/likelihoods.R
	$(RSCRIPT) bench/tables.R $(DEVICE)

lint: $(INSTALLED)
	tools/install-missing test lint
	R_LIBS="$(LIBRARY)" tools/lint

library: $(INSTALLED)

dist: $(TARBALL)

check: $(TARBALL)
	tools/with-current tools/check

# The check without its tests, examples and vignettes. That tarball is no release, so it is not kept.
check-code:
	tools/install-missing check
	tools/with-current tools/dist --no-build-vignettes
	_R_CHECK_CRAN_INCOMING_=false _R_CHECK_USE_CODETOOLS_=false \
	  CHECK_OPTIONS='--no-tests --no-examples --ignore-vignettes --install-args=--no-byte-compile' \
	  tools/with-current tools/check; status=$$?; rm -r out/dist; exit $$status

# Each R keeps the gcc that built it: the headers of a new R are C23, which Debian 12's gcc refuses.
check-all: $(TARBALL)
	tools/install-missing build test check-all
	tools/check
	tools/check clang
	tools/with-current tools/check
	tools/with-current tools/check clang

docs:
	tools/install-missing build docs
	Rscript -e 'roxygen2::roxygenise(load_code = "source")'

clean:
	./cleanup
	rm -rf out

$(INSTALLED): $(SOURCES)
	tools/install-missing build
	mkdir -p "$(LIBRARY)"
	MAKEFLAGS=-j$$(getconf _NPROCESSORS_ONLN) R CMD INSTALL --preclean --library="$(LIBRARY)" .
	touch "$@"

$(TARBALL): $(SOURCES) README.md NEWS.md $(wildcard vignettes/* tests/testthat/*.R tests/testthat/*/*)
	tools/install-missing check
	tools/with-current tools/dist
