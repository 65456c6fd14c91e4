/* An LD_AUDIT library that answers the loader's requests for MPICH with Striate, and refuses Open MPI.
 *
 * It sees each name before any search, so it overrides an RPATH and the full path of a dlopen. Unlike LD_PRELOAD it
 * loads nothing into programs that ask for no MPI, and leaves the order of symbol lookup alone. It links no C
 * library, since the loader would map a second copy for it. */
#include <stdint.h>
#include <sys/syscall.h>

enum { ORIGINAL_NAME = 1 /* LA_SER_ORIG */, NO_SIGPIPE = 0x4000 /* MSG_NOSIGNAL */ };

static const char *library; /* STRIATE_REDIRECT_TO */
static long launcher = -1;  /* PMI_FD */

static long system_call(long number, long a, long b, long c, long d) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = 0, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = 0, x5 __asm__("x5") = 0, x8 __asm__("x8") = number;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8) : "memory");
    return x0;
#else
    /* Only a refusal needs the kernel, and a trap also stops the program. */
    (void)number, (void)a, (void)b, (void)c, (void)d;
    __builtin_trap();
#endif
}

/* What follows `prefix` in `text`, or null if it starts otherwise. */
static const char *after(const char *text, const char *prefix) {
    for (; *prefix; prefix++, text++)
        if (*text != *prefix) return 0;
    return text;
}

/* Whether `file` is `name`, perhaps with more parts of a version. */
static int is_version_of(const char *file, const char *name) {
    const char *rest = after(file, name);
    return rest && (*rest == '\0' || *rest == '.');
}

/* glibc passes a constructor the arguments of main. */
__attribute__((constructor)) static void read_environment(int count, char **arguments, char **environment) {
    (void)count, (void)arguments;
    for (; environment && *environment; environment++) {
        const char *value;
        if ((value = after(*environment, "STRIATE_REDIRECT_TO="))) library = value;
        if ((value = after(*environment, "PMI_FD=")))
            for (launcher = 0; *value >= '0' && *value <= '9' && launcher < INT32_MAX / 10; value++)
                launcher = launcher * 10 + (*value - '0');
    }
}

/* The launcher explains, once for all ranks. Only a process that cannot reach it speaks for itself. */
static void refuse_open_mpi(void) {
    static const char request[] = "cmd=linked_to_open_mpi\n";
    static const char message[] = "striate: this program is linked to Open MPI; rebuild it with Striate's mpicc\n";
    if (system_call(SYS_sendto, launcher, (long)request, sizeof request - 1, NO_SIGPIPE) < 0)
        system_call(SYS_write, 2, (long)message, sizeof message - 1, 0);
    system_call(SYS_exit_group, 1, 0, 0, 0);
}

unsigned la_version(unsigned version) {
    return version;
}

const char *la_objsearch(const char *name, uintptr_t *cookie, unsigned stage) {
    (void)cookie;
    if (stage != ORIGINAL_NAME || !library) return name;
    const char *file = name;
    for (const char *at = name; *at; at++)
        if (*at == '/') file = at + 1;
    if (is_version_of(file, "libmpi.so.40") || is_version_of(file, "libmpi.so.20")) refuse_open_mpi();
    const char *version = after(file, "libmpi.so");
    if (!version) version = after(file, "libmpich.so");
    return version && (*version == '\0' || is_version_of(version, ".12")) ? library : name;
}
