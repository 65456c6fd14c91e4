/* The pieces from which the tests of redirection build other libraries, and programs that were linked to them. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#if defined(OTHER_LIBRARY)

int MPI_Get_library_version(char *text, int *length) {
    *length = sprintf(text, "the other library");
    return MPI_SUCCESS;
}

#elif defined(ALLOCATOR)

/* Like jemalloc, it needs more static TLS than the loader keeps spare. */
__attribute__((tls_model("initial-exec"))) static __thread char cache[100000];

__attribute__((constructor)) static void announce(void) {
    sprintf(cache + sizeof cache - 16, "allocator ");
    fputs(cache + sizeof cache - 16, stdout);
}

#elif defined(PROFILER)

int MPI_Get_library_version(char *text, int *length) {
    printf("profiled ");
    return PMPI_Get_library_version(text, length);
}

#else

/* Prints the version of the library that it was linked to, or with -DOPENS of the one that its argument names. */
int main(int argc, char **argv) {
    static char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
#if defined(OPENS)
    void *library = dlopen(argv[argc - 1], RTLD_NOW);
    if (!library) return 1;
    int (*version)(char *, int *) = dlsym(library, "MPI_Get_library_version");
    version(text, &length);
#else
    (void)argc, (void)argv;
    MPI_Get_library_version(text, &length);
#endif
    puts(text);
    return 0;
}

#endif
