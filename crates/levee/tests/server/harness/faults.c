// Stands between a server and its data files, through LD_PRELOAD. See faults.rs.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

// Returns "log", "snapshot", "manifest" or "directory", or NULL for any other file.
static const char *kind_of(int fd) {
    struct stat status;
    char link[64], path[PATH_MAX] = {0};
    if (fstat(fd, &status) != 0) return NULL;
    if (S_ISDIR(status.st_mode)) return "directory";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (!S_ISREG(status.st_mode) || readlink(link, path, sizeof path - 1) < 0) return NULL;
    const char *name = strrchr(path, '/');
    if (strstr(name, ".manifest")) return "manifest";
    if (strstr(name, ".base") || strstr(name, ".rdb")) return "snapshot";
    return strstr(name, ".aof") ? "log" : NULL;
}

static int has_rule(const char *action, const char *call, const char *kind) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s %s %s", getenv("FAULTS"), action, call, kind);
    return access(path, F_OK) == 0;
}

static void trace(const char *call, const char *kind, const struct stat *file) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/trace", getenv("FAULTS"));
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    dprintf(fd, "%s %s %ju %jd\n", call, kind, file->st_ino, file->st_size);
    close(fd);
}

// Waits while the call is held, and returns whether it is to fail.
static int must_fail(const char *call, const char *kind) {
    if (has_rule("hold", call, kind)) trace("held", kind, &(struct stat){0});
    while (has_rule("hold", call, kind)) usleep(1000);
    return has_rule("fail", call, kind);
}

static int is_last_call(void) {
    static atomic_long calls;
    const char *last = getenv("FAULTS_KILL_AT");
    return last && calls++ == atol(last);
}

static void die(void) {
    kill(getpid(), SIGKILL);
}

ssize_t writev(int fd, const struct iovec *pieces, int count) {
    const char *kind = kind_of(fd);
    if (kind && must_fail("write", kind)) return errno = ENOSPC, -1;
    if (kind && is_last_call()) {
        syscall(SYS_writev, fd, pieces, count - 1);
        syscall(SYS_write, fd, pieces[count - 1].iov_base, pieces[count - 1].iov_len / 2);
        die();
    }
    return syscall(SYS_writev, fd, pieces, count);
}

ssize_t write(int fd, const void *bytes, size_t len) {
    return writev(fd, &(struct iovec){(void *)bytes, len}, 1);
}

ssize_t read(int fd, void *bytes, size_t len) {
    const char *kind = kind_of(fd);
    if (kind && has_rule("slow", "read", kind)) {
        usleep(2000);
        if (len > 4096) len = 4096;
    }
    return syscall(SYS_read, fd, bytes, len);
}

// The trace is what says that something is on disk, so the real disk need not be waited for.
int fsync(int fd) {
    struct stat file;
    const char *kind = kind_of(fd);
    if (!kind || fstat(fd, &file) != 0) return 0;
    if (must_fail("sync", kind)) return errno = EIO, -1;
    if (is_last_call()) die();
    trace("sync", kind, &file);
    return 0;
}

int fdatasync(int fd) {
    return fsync(fd);
}

int rename(const char *from, const char *to) {
    struct stat file;
    if (is_last_call()) die();
    if (stat(from, &file) == 0) trace("rename", "file", &file);
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlink(const char *path) {
    if (access(path, F_OK) == 0 && is_last_call()) die();
    return unlinkat(AT_FDCWD, path, 0);
}
