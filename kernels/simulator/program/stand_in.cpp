// The stand-in for the CUDA runtime that a user's program is linked against.
//
// It holds no CUDA logic. It sends each call to the simulator's process, and then serves that
// process's requests until one of them gives the call's result. connection.py is the other end, and
// stand_in.py appends a forwarding function for each runtime call.

#include <driver_types.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <ucontext.h>
#include <unistd.h>

extern "C" long gridstride_forward(const char* name, const void* arguments, unsigned long size);

namespace {

constexpr int kFrames = 32;
constexpr int kRegisters = 32;
constexpr int kForked = 0;  // A crash report with this signal says that a forked child used CUDA.

struct Call {
  uint64_t thread;
  char name[72];
  char arguments[112];
};

enum Operation : uint64_t { kReturn, kRead, kWrite, kLength, kAllocate, kMap, kUnmap, kPrint,
                            kBacktrace, kProtect, kExit };

struct Request {
  Operation operation;
  uint64_t operands[5];
};

struct CrashReport {
  int64_t signal, code;
  uint64_t address;
  void* frames[kFrames];
  uint64_t registers[kRegisters];
};

struct Configuration {
  dim3 grid, block;
  size_t shared_bytes;
  void* stream;
};

template <int count> struct Words32 { uint32_t words[count]; };
template <int count> struct Words64 { uint64_t words[count]; };

int call_socket = -1, crash_pipe = -1, shared_file = -1;
bool is_forked_child = false;
pthread_mutex_t call_mutex = PTHREAD_MUTEX_INITIALIZER;
char *lowest_mapped = (char*)UINTPTR_MAX, *highest_mapped = nullptr;
uint64_t thread_count = 0;
thread_local uint64_t thread_number = 0;
// A launch's arguments may themselves launch kernels, so pending configurations form a stack.
thread_local Configuration configurations[16];
thread_local unsigned configuration_count = 0;

void report_crash(int signal, int code, const void* address, const ucontext_t* context) {
  CrashReport report = {signal, code, (uint64_t)address, {}, {}};
  if (context) memcpy(report.registers, &context->uc_mcontext, sizeof report.registers);
  backtrace(report.frames, kFrames);
  if (write(crash_pipe, &report, sizeof report) < 0) _exit(1);
}

void end_with_signal(int number) {
  fflush_unlocked(stdout);
  signal(number, SIG_DFL);
  raise(number);
}

void on_signal(int number, siginfo_t* details, void* context) {
  char* address = (char*)details->si_addr;
  bool is_protected = number == SIGSEGV && details->si_code == SEGV_ACCERR &&
                      lowest_mapped <= address && address < highest_mapped;
  // If the simulator protected this page, it now lifts the protection and the access is retried.
  if (is_protected && gridstride_forward("gridstrideEarlyAccess", &address, sizeof address) == 0)
    return;
  if (!is_forked_child) report_crash(number, details->si_code, address, (ucontext_t*)context);
  end_with_signal(number);
}

// Sends or receives exactly `size` bytes. A bad pointer crashes the program, as it would in CUDA.
void transfer(bool sending, const void* data, size_t size) {
  for (char* next = (char*)data; size > 0;) {
    ssize_t done = sending ? send(call_socket, next, size, MSG_NOSIGNAL)
                           : recv(call_socket, next, size, 0);
    if (done < 0 && errno == EINTR) continue;
    if (done < 0 && errno == EFAULT) {
      report_crash(SIGSEGV, SEGV_MAPERR, next, nullptr);
      end_with_signal(SIGSEGV);
    }
    if (done <= 0) _exit(1);
    next += done;
    size -= done;
  }
}

void send_word(uint64_t word) { transfer(true, &word, sizeof word); }

void print_from_socket(size_t size) {
  char text[4096];
  while (size > 0) {
    size_t part = size < sizeof text ? size : sizeof text;
    transfer(false, text, part);
    fwrite(text, 1, part, stdout);
    size -= part;
  }
  fflush(stdout);
}

void serve(const Request& request) {
  char* address = (char*)request.operands[0];
  size_t size = request.operands[1];
  switch (request.operation) {
    case kRead: return transfer(true, address, size);
    case kWrite: return transfer(false, address, size);
    case kLength: return send_word(strnlen(address, size));
    case kAllocate: return send_word((uint64_t)aligned_alloc(256, (size / 256 + 1) * 256));
    case kProtect: return (void)mprotect(address, size, request.operands[2]);
    case kMap:
      if (address < lowest_mapped) lowest_mapped = address;
      if (address + size > highest_mapped) highest_mapped = address + size;
      return send_word((uint64_t)mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED,
                                      shared_file, request.operands[2]));
    case kUnmap: return (void)munmap(address, size);
    case kPrint: return print_from_socket(size);
    case kBacktrace: {
      void* frames[kFrames] = {};
      backtrace(frames, kFrames);
      return transfer(true, frames, sizeof frames);
    }
    default:
      fflush_unlocked(stdout);
      _exit(1);
  }
}

void send_struct_layouts();

// The priority makes this run before the constructors of the program's own globals.
__attribute__((constructor(101))) void start() {
  const char* descriptors = getenv("GRIDSTRIDE_DESCRIPTORS");
  if (!descriptors) _exit(1);
  sscanf(descriptors, "%d %d %d", &call_socket, &crash_pipe, &shared_file);
  unsetenv("GRIDSTRIDE_DESCRIPTORS");
  fcntl(call_socket, F_SETFD, FD_CLOEXEC);
  fcntl(crash_pipe, F_SETFD, FD_CLOEXEC);
  fcntl(shared_file, F_SETFD, FD_CLOEXEC);
  pthread_atfork(nullptr, nullptr, [] {
    is_forked_child = true;
    close(call_socket);
  });
  setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);  // As on a terminal, a killed program loses no lines.
  const rlimit no_core_file = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);

  void* frame;
  backtrace(&frame, 1);  // The first call loads a library, which is not safe in a signal handler.
  static char signal_stack[1 << 16];  // With this, even a stack overflow is reported.
  const stack_t stack = {signal_stack, 0, sizeof signal_stack};
  sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  const int crash_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
  for (int number : crash_signals) sigaction(number, &action, nullptr);
  send_struct_layouts();
}

}  // namespace

extern "C" {

long gridstride_forward(const char* name, const void* arguments, unsigned long size) {
  if (is_forked_child) {
    report_crash(kForked, 0, nullptr, nullptr);
    _exit(1);
  }
  Call call = {};
  strncpy(call.name, name, sizeof call.name - 1);
  memcpy(call.arguments, arguments, size);

  pthread_mutex_lock(&call_mutex);
  if (!thread_number) thread_number = ++thread_count;
  call.thread = thread_number;
  transfer(true, &call, sizeof call);
  Request request;
  transfer(false, &request, sizeof request);
  while (request.operation != kReturn) {
    serve(request);
    transfer(false, &request, sizeof request);
  }
  pthread_mutex_unlock(&call_mutex);

  // A result may come with one of the program's own functions to call, and its arguments.
  if (auto callback = (void (*)(uint64_t, uint64_t, uint64_t))request.operands[1])
    callback(request.operands[2], request.operands[3], request.operands[4]);
  return request.operands[0];
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void* stream) {
  configurations[configuration_count++ % 16] = {grid, block, shared_bytes, stream};
  return 0;
}

int __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void** stream) {
  const Configuration& configuration = configurations[--configuration_count % 16];
  *grid = configuration.grid;
  *block = configuration.block;
  *shared_bytes = configuration.shared_bytes;
  *stream = configuration.stream;
  return 0;
}

// A program has one module, and the simulator already has its PTX.
void** __cudaRegisterFatBinary(void* binary) { return (void**)binary; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }

}  // extern "C"

// LAYOUT(type, member) is a member's offset and size, or zeros if this CUDA version lacks it.
template <class Struct, class Describe>
auto layout_of(Describe describe, int) -> decltype(describe((Struct*)nullptr)) {
  static Struct value;
  return describe(&value);
}
template <class Struct, class Describe> Words64<2> layout_of(Describe, long) { return {}; }
#define LAYOUT(type, member)                                                        \
  layout_of<type>([](auto* value) -> decltype((void)value->member, Words64<2>()) {  \
    return {{(uint64_t)((char*)&value->member - (char*)value), sizeof value->member}}; \
  }, 0)
