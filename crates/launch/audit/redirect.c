/* An LD_AUDIT library that answers the loader's requests for MPICH with Striate, and refuses Open MPI.
 *
 * It sees each name before any search, so it overrides an RPATH and the full path of a dlopen. Unlike LD_PRELOAD it
 * loads nothing into programs that ask for no MPI, and leaves the order of symbol lookup alone. It links no C
 * library, since the loader would map a second copy for it. */
#define _GNU_SOURCE
#include <link.h>
#include <stdint.h>
#include <sys/syscall.h>

enum {
    NO_SIGPIPE = 0x4000, /* MSG_NOSIGNAL */
    SPARE_TLS = 768,     /* static TLS that the loader has room for anyway, with some left for dlopen */
};

static const char TUNABLES[] = "GLIBC_TUNABLES=", MORE_TLS[] = "glibc.rtld.optional_static_tls=";

static const char *library; /* STRIATE_REDIRECT_TO */
static long launcher = -1;  /* PMI_FD */
static char **arguments, **environment;
static const char *tunables = "";
static long tls_needed, tls_granted;
static int started;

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

static long number_at(const char *text) {
    long number = 0;
    for (; *text >= '0' && *text <= '9' && number < INT32_MAX / 10; text++) number = number * 10 + (*text - '0');
    return number;
}

/* Copies `text` to `to`, and gives the end of the copy. */
static char *append(char *to, const char *text) {
    while ((*to = *text++)) to++;
    return to;
}

/* glibc passes a constructor the arguments of main. */
__attribute__((constructor)) static void read_environment(int count, char **argv, char **envp) {
    (void)count;
    arguments = argv, environment = envp;
    const char *value;
    for (; envp && *envp; envp++) {
        if ((value = after(*envp, "STRIATE_REDIRECT_TO="))) library = value;
        if ((value = after(*envp, "PMI_FD="))) launcher = number_at(value);
        if ((value = after(*envp, TUNABLES))) tunables = value;
    }
    for (const char *at = tunables; *at; at++)
        if ((value = after(at, MORE_TLS))) tls_granted = number_at(value);
}

/* The room that a library needs in each thread's static TLS block. */
static long static_tls_of(const struct link_map *map) {
    int is_static = 0;
    for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        is_static |= entry->d_tag == DT_FLAGS && (entry->d_un.d_val & DF_STATIC_TLS);
    /* The program itself, which has no name, is counted by the loader. */
    if (!is_static || !map->l_name[0] || !map->l_addr) return 0;
    const ElfW(Ehdr) *header = (const void *)map->l_addr;
    if (!after((const char *)header->e_ident, ELFMAG)) return 0;
    const ElfW(Phdr) *segments = (const void *)(map->l_addr + header->e_phoff);
    for (int at = 0; at < header->e_phnum; at++)
        if (segments[at].p_type == PT_TLS) return (long)(segments[at].p_memsz + segments[at].p_align);
    return 0;
}

/* With an audit library, glibc sizes the static TLS block before it has seen the program's libraries, and then cannot
 * load jemalloc or ThreadSanitizer. None of their code has run yet, so start again with a tunable that makes room. */
static void restart_with_more_tls(void) {
    long count = 0, length = 0;
    while (environment[count]) count++;
    while (tunables[length]) length++;
    char *variables[count + 2], setting[sizeof TUNABLES + length + sizeof MORE_TLS + 24], program[4096];

    char digits[24], *digit = digits + sizeof digits;
    *--digit = '\0';
    for (long rest = tls_needed + SPARE_TLS; rest; rest /= 10) *--digit = (char)('0' + rest % 10);
    append(append(append(append(append(setting, TUNABLES), tunables), length ? ":" : ""), MORE_TLS), digit);
    char **next = variables;
    for (char **pair = environment; *pair; pair++)
        if (!after(*pair, TUNABLES)) *next++ = *pair;
    next[0] = setting, next[1] = 0;

    length = system_call(SYS_readlinkat, -1, (long)"/proc/self/exe", (long)program, sizeof program - 1);
    if (length <= 0) return;
    program[length] = '\0';
    system_call(SYS_execve, (long)program, (long)arguments, (long)variables, 0);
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

unsigned la_objopen(struct link_map *map, Lmid_t space, uintptr_t *cookie) {
    (void)cookie;
    if (started || space != LM_ID_BASE || !environment) return 0;
    tls_needed += static_tls_of(map);
    if (tls_needed > SPARE_TLS + tls_granted) restart_with_more_tls();
    return 0; /* asks to see no binding, so calls stay direct */
}

void la_activity(uintptr_t *cookie, unsigned activity) {
    const struct link_map *first = (const void *)*cookie;
    if (activity == LA_ACT_CONSISTENT && !first->l_name[0]) started = 1;
}

/* The path of another of Striate's libraries. The loader holds its lock, and copies the path before it asks again. */
static char *beside_library(const char *file) {
    static char path[4096 + 32];
    char *end = path, *name = path;
    for (const char *at = library; *at && end < path + 4096; at++)
        if ((*end++ = *at) == '/') name = end;
    append(name, file);
    return path;
}

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned stage) {
    (void)cookie;
    if (stage != LA_SER_ORIG || !library) return (char *)name;
    const char *file = name;
    for (const char *at = name; *at; at++)
        if (*at == '/') file = at + 1;
    if (is_version_of(file, "libmpi.so.40") || is_version_of(file, "libmpi.so.20")) refuse_open_mpi();
    const char *version = after(file, "libmpi_abi.so");
    if (version && (*version == '\0' || is_version_of(version, ".1"))) return beside_library("libmpi_abi.so.1");
    version = after(file, "libmpifort.so");
    if (!version) version = after(file, "libmpichfort.so");
    if (version && (*version == '\0' || is_version_of(version, ".12"))) return beside_library("libmpifort.so.12");
    version = after(file, "libmpi.so");
    if (!version) version = after(file, "libmpich.so");
    return (char *)(version && (*version == '\0' || is_version_of(version, ".12")) ? library : name);
}
