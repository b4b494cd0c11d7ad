# make, make test, sudo make install. Needs a C compiler, pkg-config and an installed runnergate.
CFLAGS ?= -O2 -Wall -Wextra
PLUGINDIR ?= $(shell pkg-config --variable=plugindir runnergate)

freeze.so: freeze.c
	$(CC) $(CPPFLAGS) $(CFLAGS) $$(pkg-config --cflags runnergate) -shared -fPIC $(LDFLAGS) -o $@ $<

# In a new folder, because runnergate trusts none that others can write to.
test: freeze.so
	umask 022 && dir=$$(mktemp -d) && trap 'rm -r "$$dir"' EXIT && \
	install -m 644 freeze.so rules "$$dir" && \
	sed "s|@DIR@|$$dir|" stack.in >"$$dir/stack" && \
	runnergate --config "$$dir" test freeze.cases

install: freeze.so
	install -D -m 644 -t "$(DESTDIR)$(PLUGINDIR)" freeze.so

clean:
	rm -f freeze.so

.PHONY: test install clean
