/* Checks on the errors that calls return. Include it after check.h. */
#ifndef STRIATE_TESTS_ERRORS_H
#define STRIATE_TESTS_ERRORS_H

/* A call returns an error of this class, whose string contains this text. */
#define CHECK_ERROR(call, wanted, text) check_error(__FILE__, __LINE__, call, wanted, text)

static inline void check_error(const char *file, int line, int code, int wanted, const char *text) {
    char string[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, string, &length);
    if (check_class_of(code) != wanted || !strstr(string, text))
        check_fail(file, line, "got class %d, \"%s\"; wanted class %d, \"%s\"", check_class_of(code), string, wanted,
                   text);
}

static inline void return_errors(void) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

#endif
