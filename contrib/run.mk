# One embedded server and one mount, to try coordfs with.

MOUNT ?= /coord
DATA ?= /var/lib/coordfs-local

.PHONY: run stop

define THINGS_TO_TRY
coordfs is mounted at $(MOUNT), with its data in $(DATA). In a root shell (sudo -s), try:

  export PATH=$(abspath $(BUILD)/bin):$$PATH
  cd $(MOUNT) && mkdir -p web jobs
  inotifywait -m -r . &                      # reports every change, from any host
  echo 10.0.0.5:80 > web/@ephemeral/web1     # web/web1 lives as long as this mount
  echo resize > jobs/@sequential/job-        # becomes jobs/job-0000000000
  flock backup.lock echo one at a time       # a cluster-wide lock
  coord tree . ; cat @status

docs/tutorial.md goes on from here. `make stop` stops it and keeps the data.
endef

run: export MESSAGE = $(THINGS_TO_TRY)
run: ## Install what is missing, build, start one server and mount it at MOUNT (/coord).
	@contrib/install-deps build run
	@$(MAKE) --silent --jobs=$$(nproc) all
	@COORD_BIN='$(abspath $(BUILD)/bin)' contrib/local-cluster --dir '$(DATA)' up --embedded --at '$(MOUNT)'
	@echo "$$MESSAGE"

stop: ## Undo `make run`, and keep its data.
	@$(if $(filter 0,$(shell id -u)),,sudo) contrib/local-cluster --dir '$(DATA)' down
