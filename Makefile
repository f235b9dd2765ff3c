# Everything is built in out/. On Debian and Ubuntu, each target installs what it lacks.
LIBRARY := $(CURDIR)/out/library
SOURCES := DESCRIPTION NAMESPACE LICENSE configure cleanup src/Makevars.in \
  $(wildcard R/*.R man/*.Rd inst/*/* src/*.c src/*/*.[ch] src/cpu/kernels/*.h)
INSTALLED := $(LIBRARY)/vulkgrad/DESCRIPTION
RSCRIPT := R_LIBS="$(LIBRARY)$${R_LIBS:+:$$R_LIBS}" Rscript

CURRENT_TESTS := ^(half|op-image|parallel|tidymodels)$$

.PHONY: demo test test-current bench lint check docs clean

demo: $(INSTALLED)
	tools/install-missing demo
	$(RSCRIPT) inst/examples/fashion-mnist.R

test: $(INSTALLED)
	tools/install-missing test
	$(RSCRIPT) tools/run-tests.R $(FILTER)

# The check installs the package with the current SDK, and these tests use that copy.
test-current: check
	tools/with-current env R_LIBS="$(CURDIR)/out/check/vulkgrad.Rcheck" \
	  VULKGRAD_TEST_NEEDS_TENSOR_CORES=1 Rscript tools/run-tests.R '$(or $(FILTER),$(CURRENT_TESTS))'

# PYTHON names an interpreter that has PyTorch; DEVICE is cpu or gpu.
bench: $(INSTALLED)
	tools/install-missing demo test
	$(RSCRIPT) bench/run.R $(DEVICE)
	$(RSCRIPT) bench/fit.R $(DEVICE)
	$(RSCRIPT) bench/memory.R $(DEVICE)
	$(RSCRIPT) bench/stochastic.R $(DEVICE)
	$(RSCRIPT) bench/tables.R

lint: $(INSTALLED)
	tools/install-missing test lint
	R_LIBS="$(LIBRARY)" tools/lint

check:
	tools/install-missing check
	tools/with-current tools/check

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
