export CGO_ENABLED := 0
export GOFLAGS := -buildvcs=false -trimpath

# Unless VERSION says otherwise, a release has the chart's version and any other build is "dev".
DEFAULT_VERSION = dev
dist: DEFAULT_VERSION = $(shell sed -n 's/^version: //p' charts/lameduck/Chart.yaml)
ARCHS ?= amd64 arm64
IMAGE ?= lameduck:dev
CLOUD ?= aws,gcp,azure
SEEDS ?= 10000

RELEASE = $(patsubst v%,%,$(or $(VERSION),$(DEFAULT_VERSION)))
LDFLAGS = -s -w -X github.com/lameduck-lb/lameduck/internal/version.release=$(RELEASE)
# Fetches programs into the tool cache and prints their paths.
TOOL := go run ./e2e/cmd/tool
# "make lint" runs all of go vet. The part that go test runs would analyse every dependency again.
GO_TEST := go test -vet=off
IS_ROOT := $(filter 0,$(shell id -u))
AS_ROOT = sudo env "PATH=$$PATH" make $@

.PHONY: build image dist lint test test-unit test-lab demo e2e bench model-long clean
# Nothing may compile while a lab counts lost requests.
.NOTPARALLEL:

build:
	@echo "Building into bin/. With a cold cache this takes several minutes."
	go build -ldflags='$(LDFLAGS)' -o bin/ ./cmd/... ./e2e/cmd/lab ./e2e/cmd/lab-app

image: build
	@mkdir -p dist
	go run ./e2e/cmd/image -name '$(IMAGE)' -bin bin -output dist/lameduck-image.tar

dist:
	@echo "Building release $(RELEASE). With a cold cache each architecture takes several minutes."
	rm -rf bin/release
	for arch in $(ARCHS); do GOOS=linux GOARCH=$$arch go build -ldflags='$(LDFLAGS)' -o bin/release/$$arch/ ./cmd/... || exit; done
	go run ./e2e/cmd/dist -release '$(RELEASE)' $(ARCHS)

lint:
	go vet ./...
	linter=$$($(TOOL) golangci-lint) && "$$linter" run --allow-serial-runners ./...
	helm=$$($(TOOL) helm) && "$$helm" lint --strict charts/lameduck --set cloudProvider=aws --set clusterName=lint

test: test-unit $(if $(IS_ROOT),test-lab)
ifeq ($(IS_ROOT),)
	@echo 'Left out: the tests named TestRoot (the lab, nftables and the data plane), which need root.'
	@echo 'To run them too: $(AS_ROOT)'
endif

test-unit:
	@echo "Running the unit and integration tests. With a cold cache they compile for several minutes first."
	@$(TOOL) etcd kube-apiserver helm moto_server promtool >/dev/null
	@# The integration tests mostly wait, so they run beside the others. They build the
	@# controller themselves, so Go's test cache cannot see it change.
	$(GO_TEST) -count=1 -timeout 20m ./e2e/integration/... & integration=$$!; \
		$(GO_TEST) -skip '^TestRoot' $$(go list ./... | grep -v /e2e/integration); unit=$$?; \
		wait $$integration && exit $$unit

test-lab: build
	@$(TOOL)
	$(GO_TEST) -v -p 1 -parallel 4 -count=1 -timeout 30m -run '^TestRoot' \
		$(sort $(dir $(shell find . -name '*_root_test.go')))

ifeq ($(IS_ROOT),)
demo e2e:
	@echo 'The lab makes namespaces and cgroups, so it needs root. Run: $(AS_ROOT)' >&2
	@exit 1
else
demo: build
	bin/lab demo

e2e: build
	bin/lab e2e --cloud '$(CLOUD)' $(if $(BASELINE),--baseline) $(if $(JOBS),--jobs '$(JOBS)') $(SCENARIOS)
endif

bench: build
	bin/lab bench

model-long:
	$(GO_TEST) ./e2e/model -count=1 -v -timeout 0 -args -seeds $(SEEDS) -every-call

clean:
	rm -rf bin dist
