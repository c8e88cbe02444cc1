# The front door to the CMake build. Each target installs the Debian or Ubuntu packages that it lacks.
BUILD ?= build
JOBS ?= $(shell nproc 2>/dev/null || echo 2)
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
SANITIZE ?= ON
FUZZ_SECONDS ?= 600
ARGS ?= explain llama-3.1-70b --device h100-sxm --tp 4 --batch 32 --input 4096 --output 512

.PHONY: all run test test-installed pictures bench refit sanitize fuzz lint format configure clean
.NOTPARALLEL:

all: configure
	cmake --build $(BUILD) --parallel $(JOBS) --target programs

run: all
	$(BUILD)/tierline $(ARGS)

test:
	@scripts/install-packages mpi
	$(MAKE) configure
	cmake --build $(BUILD) --parallel $(JOBS)
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error $(CTEST_FLAGS)

# Given the build's own flags, pip finds its objects in ccache.
test-installed: all
	@scripts/install-packages installed
	CMAKE_ARGS="$(CMAKE_FLAGS)" scripts/test-installed $(BUILD)

pictures: all
	$(BUILD)/tierline $(ARGS) --plots $(BUILD)/plots > /dev/null
	cp $(BUILD)/plots/hierarchy.svg $(BUILD)/plots/roofline.svg docs/pictures

bench: configure
	@scripts/install-packages bench
	cmake --build $(BUILD) --parallel $(JOBS) --target tierline tierline-bench
	$(BUILD)/tierline-bench --benchmark_repetitions=9 --benchmark_report_aggregates_only=true
	bench/explain-beside-peer $(BUILD)
	bench/inspect-beside-hta $(BUILD)
	python3 bench/ten_times.py $(BUILD)/tierline
	bench/probe-beside-likwid $(BUILD)
	bench/kernels-beside-peers $(BUILD)

# DATA is a folder of published measurements: see docs/accuracy.md.
refit: configure
	cmake --build $(BUILD) --parallel $(JOBS) --target tierline-refit
	$(BUILD)/tierline-refit $(DATA) > $(BUILD)/residuals.csv

# It leaves out slow tests that repeat what others run, and those that cap the address space, as ASan cannot bear.
unsanitized = GpuCheck.(Passes|Fails)|ConformWithThreadsBackwards|^Docs.EveryConsole|^Capped
ifeq ($(SANITIZE),quick)
  unsanitized := $(unsanitized)|^Docs|^Simulation.(OneRequestEquals|EveryRequestEnds)|^PlacementAdvice|^Calibrate.Narrows
endif
sanitize:
	$(MAKE) test BUILD=$(BUILD)-sanitize CMAKE_FLAGS="$(CMAKE_FLAGS) -DTIERLINE_SANITIZE=$(SANITIZE) \
	  -DCMAKE_UNITY_BUILD=ON -DTIERLINE_BENCHMARKS=OFF -DTIERLINE_CUDA=OFF \
	  -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-g1" \
	  CTEST_FLAGS="-E '$(unsanitized)'"

fuzz:
	@scripts/install-packages fuzz
	$(MAKE) configure BUILD=$(BUILD)-fuzz CMAKE_FLAGS="-DCMAKE_CXX_COMPILER=clang++-22 -DTIERLINE_FUZZ=ON \
	  -DTIERLINE_SANITIZE=ON -DCMAKE_UNITY_BUILD=ON -DTIERLINE_TESTS=OFF -DTIERLINE_BENCHMARKS=OFF \
	  -DTIERLINE_CUDA=OFF -DTIERLINE_MPI=OFF -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG='-O1 -g1'"
	cmake --build $(BUILD)-fuzz --parallel $(JOBS) --target tierline-fuzz
	scripts/fuzz $(BUILD)-fuzz $(FUZZ_SECONDS) $(TARGETS)

lint:
	@scripts/install-packages lint
	@scripts/install-packages mpi
	$(MAKE) configure BUILD=$(BUILD)-lint CMAKE_FLAGS="$(CMAKE_FLAGS) -DCMAKE_UNITY_BUILD=ON"
	scripts/lint $(BUILD)-lint $(JOBS)

format:
	@scripts/install-packages lint
	find include src tests bench examples -regex '.*\.\([ch]pp\|cuh?\|h\)' -exec clang-format-19 -i {} +

configure:
	@scripts/install-packages build
	cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING $(CMAKE_FLAGS)

clean:
	rm -rf $(BUILD) $(BUILD)-lint $(BUILD)-sanitize $(BUILD)-fuzz $(BUILD)-wheel
