// A D-Bus service for tests: `echo ADDRESS NAME`. Echo returns its arguments, Emit also sends
// them as the signal Echoed, and any other call gets no answer. It prints its unique name.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static void* library;
#define SD(name, Type, ...) ((Type(*)(__VA_ARGS__))dlsym(library, "sd_bus_" #name))

static void send_copy(void* bus, void* to, void* from) {
  SD(message_rewind, int, void*, int)(from, 1);
  SD(message_copy, int, void*, void*, int)(to, from, 1);
  SD(send, int, void*, void*, void*)(bus, to, NULL);
  SD(message_unref, void*, void*)(to);
}

static int on_call(void* call, void* bus, void* error) {
  const char* member = SD(message_get_member, const char*, void*)(call);
  void* message;
  if (strcmp(member, "Emit") == 0) {
    const char* path = SD(message_get_path, const char*, void*)(call);
    SD(message_new_signal, int, void*, void**, const char*, const char*, const char*)
    (bus, &message, path, "test.Echo", "Echoed");
    send_copy(bus, message, call);
  } else if (strcmp(member, "Echo") != 0) {
    return 1;
  }
  SD(message_new_method_return, int, void*, void**)(call, &message);
  send_copy(bus, message, call);
  return 1;
}

int main(int argc, char** argv) {
  void* bus;
  const char* name;
  library = dlopen("libsystemd.so.0", RTLD_NOW);
  SD(new, int, void**)(&bus);
  SD(set_address, int, void*, const char*)(bus, argv[1]);
  SD(set_bus_client, int, void*, int)(bus, 1);
  SD(start, int, void*)(bus);
  SD(add_fallback, int, void*, void*, const char*, void*, void*)(bus, NULL, "/", on_call, bus);
  if (SD(request_name, int, void*, const char*, uint64_t)(bus, argv[2], 0) < 0) return 1;
  SD(get_unique_name, int, void*, const char**)(bus, &name);
  puts(name);
  fflush(stdout);
  for (int code; (code = SD(process, int, void*, void*)(bus, NULL)) >= 0;) {
    if (code == 0) SD(wait, int, void*, uint64_t)(bus, UINT64_MAX);
  }
  return 0;
}
