# Each target installs what it lacks, and says so.

CARGO ?= cargo
PREFIX ?= $(HOME)/.local
TARGET := $(or $(CARGO_TARGET_DIR),target)
BIN := $(TARGET)/release
WEB := tools/web/node_modules

.PHONY: help demo build capi install tools test test-long test-compilers test-firefox test-linux test-qemus test-plain-qemu generated paths lint bench soak clean

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile

demo: tools ## Profile the reference kernel, and leave an HTML report
	@scripts/demo.sh $(BIN) $(TARGET)/demo

build: tools ## Build the tools and their manuals in target/release, and the reference kernel
	$(BIN)/cargo-guprof manuals $(BIN)/share
	$(BIN)/cargo-guprof build

capi: tools ## Build the library and headers for C kernels in target/capi
	capi/build.sh $(BIN)/cargo-guprof $(TARGET)/capi

install: tools ## Copy the tools and their manuals to PREFIX, by default ~/.local
	install -D -t "$(DESTDIR)$(PREFIX)/bin" $(BIN)/guprof $(BIN)/cargo-guprof $(BIN)/kgmon $(BIN)/gprof4
	$(BIN)/cargo-guprof manuals "$(DESTDIR)$(PREFIX)/share"

tools:
	@scripts/setup.sh run
	$(CARGO) build --release --locked --package guprof-tools

test: $(WEB) ## Run the quick tests
	@scripts/setup.sh run test
	$(CARGO) test --locked --no-fail-fast -- --skip long::

test-long: $(WEB) ## Run the other tests: matrices, storms, and other compilers and emulators
	@scripts/setup.sh run test
	$(CARGO) test --locked --no-fail-fast --tests -- long::

test-firefox: $(WEB) ## Run the tests of the HTML report and the SVG in Debian's Firefox
	@scripts/setup.sh run test firefox
	GUPROF_FIREFOX=firefox-esr $(CARGO) test --locked --no-fail-fast --test visual -- browser:: kernel::long::

test-linux: ## Observe Debian's own Linux, on x86-64 and arm64, which is a download of 600 MB
	@scripts/setup.sh run linux
	$(CARGO) test --locked --release --test linux -- --nocapture

test-qemus: ## Test the observer on two later QEMUs, which are unpacked in target/qemu
	@scripts/setup.sh run test
	scripts/newer-qemus.sh $(TARGET)/qemu $(CARGO) test --locked --no-fail-fast --test arm --test images --test observe --test observer --test paths --test time --test units

test-plain-qemu: ## Build a QEMU without modules in target/plain-qemu, and test the observer on it
	@scripts/setup.sh run test plain-qemu
	scripts/plain-qemu.sh $(TARGET)/plain-qemu
	PATH="$(abspath $(TARGET))/plain-qemu/bin:$$PATH" $(CARGO) test --locked --test time
	PATH="$(abspath $(TARGET))/plain-qemu/stripped:$$PATH" $(CARGO) test --locked --test stripped

test-compilers: ## Profile with other releases of Rust, from conda-forge; RELEASES names them
	@scripts/setup.sh run test
	scripts/compilers.sh $(RELEASES)

generated: ## Compare generated kernels with QEMU's instruction log; SEEDS=0..2000 runs more of them
	@scripts/setup.sh run test
	$(CARGO) test --locked --test generated -- --nocapture generated_kernels

paths: ## Compare observed paths with those that random kernels record; SEEDS=0..2000 runs more of them
	@scripts/setup.sh run test
	$(CARGO) test --locked --test paths -- --nocapture long::

lint: $(WEB) ## Check the format and lints of all code
	@scripts/setup.sh lint
	@scripts/lint.sh

bench: tools $(WEB) ## Measure every published figure, beside its peers
	@scripts/setup.sh run bench linux
	$(CARGO) bench --locked --package guprof-tools --bench calls
	$(CARGO) bench --locked --package guprof-tools --bench html
	$(CARGO) bench --locked --package guprof-tools --bench gprof4
	$(CARGO) bench --locked --package guprof-tools --bench observe
	SUITES=trixie scripts/newer-qemus.sh $(TARGET)/qemu $(CARGO) bench --locked --package guprof-tools --bench observe

soak: ## Profile all workloads on 4 CPUs for ten minutes, or SOAK_SECONDS
	@scripts/setup.sh run
	$(CARGO) test --locked --test soak -- $(SOAK_SECONDS)

# The linters and outside readers for the HTML report. The tools build without them.
$(WEB): tools/web/package-lock.json
	@scripts/setup.sh web
	npm ci --prefix tools/web --no-audit --no-fund && touch $@

clean: ## Remove all that was built
	$(CARGO) clean
