/* Preloaded, this makes each call on a file under SLOW_FOLDER wait for SLOW_MICROSECONDS, as a
   network disk with no cache would. It covers the calls that Python makes through glibc. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { DESCRIPTORS = 65536 };
static char slow_descriptors[DESCRIPTORS];

static void delay(void) { usleep(atoi(getenv("SLOW_MICROSECONDS"))); }

static int on_path(const char *path) {
  const char *folder = getenv("SLOW_FOLDER");
  int slow = path && strncmp(path, folder, strlen(folder)) == 0;
  if (slow) delay();
  return slow;
}

static void on_file(int file) {
  if (file >= 0 && file < DESCRIPTORS && slow_descriptors[file]) delay();
}

#define REAL(name)                          \
  static __typeof__(name) *real;            \
  if (!real) real = dlsym(RTLD_NEXT, #name)
#define SLOWED(result, name, parameters, arguments, wait) \
  result name parameters {                                \
    REAL(name);                                           \
    wait;                                                 \
    return real arguments;                                \
  }

int open64(const char *path, int flags, ...) {
  REAL(open64);
  va_list rest;
  va_start(rest, flags);
  int mode = va_arg(rest, int), slow = on_path(path), file = real(path, flags, mode);
  va_end(rest);
  if (file >= 0 && file < DESCRIPTORS) slow_descriptors[file] = slow;
  return file;
}

int close(int file) {
  REAL(close);
  on_file(file);
  if (file >= 0 && file < DESCRIPTORS) slow_descriptors[file] = 0;
  return real(file);
}

SLOWED(int, stat64, (const char *p, struct stat64 *s), (p, s), on_path(p))
SLOWED(int, lstat64, (const char *p, struct stat64 *s), (p, s), on_path(p))
SLOWED(DIR *, opendir, (const char *p), (p), on_path(p))
SLOWED(int, mkdir, (const char *p, mode_t m), (p, m), on_path(p))
SLOWED(int, rmdir, (const char *p), (p), on_path(p))
SLOWED(int, unlink, (const char *p), (p), on_path(p))
int rename(const char *, const char *);
SLOWED(int, rename, (const char *p, const char *q), (p, q), on_path(p))
SLOWED(int, fstat64, (int f, struct stat64 *s), (f, s), on_file(f))
SLOWED(int, fsync, (int f), (f), on_file(f))
SLOWED(ssize_t, read, (int f, void *b, size_t n), (f, b, n), on_file(f))
SLOWED(ssize_t, write, (int f, const void *b, size_t n), (f, b, n), on_file(f))
SLOWED(ssize_t, pread64, (int f, void *b, size_t n, off64_t at), (f, b, n, at), on_file(f))
SLOWED(ssize_t, preadv64v2, (int f, const struct iovec *v, int n, off64_t at, int flags),
       (f, v, n, at, flags), on_file(f))
