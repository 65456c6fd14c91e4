// A stand-in for NVRTC. It builds a source with the host's compiler, and its "machine code" is that library's path.
// SOURCES is this folder, and PRODUCTS one for what is built.
#include <nvrtc.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string>

struct _nvrtcProgram {
    std::string source, log, library;
};

static nvrtcResult length(const std::string &text, size_t *size) { return *size = text.size() + 1, NVRTC_SUCCESS; }
static nvrtcResult copy(const std::string &text, char *to) { return strcpy(to, text.c_str()), NVRTC_SUCCESS; }

static std::string contents(const std::string &path) {
    std::stringstream all;
    all << std::ifstream(path).rdbuf();
    return all.str();
}

nvrtcResult nvrtcGetNumSupportedArchs(int *count) { return *count = 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int *known) { return *known = 80, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size) { return length(program->log, size); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *to) { return copy(program->log, to); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size) { return length(program->library, size); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *to) { return copy(program->library, to); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram, size_t *) { return NVRTC_ERROR_INVALID_PROGRAM; }
nvrtcResult nvrtcGetPTX(nvrtcProgram, char *) { return NVRTC_ERROR_INVALID_PROGRAM; }
nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) { return delete *program, NVRTC_SUCCESS; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *, int, const char *const *,
                               const char *const *) {
    *program = new _nvrtcProgram{source, "", ""};
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
    if (count != 1 || strcmp(options[0], "--gpu-architecture=sm_80") != 0) return NVRTC_ERROR_INVALID_OPTION;
    std::string text = "#include \"language.h\"\n" + program->source + "\n";
    for (std::string mark : {"KERNEL void ", "__global__ void "})
        for (size_t at = 0; (at = program->source.find(mark, at)) != std::string::npos;) {
            at += mark.size();
            text += "STAND_IN_FOR(" + program->source.substr(at, program->source.find('(', at) - at) + ")\n";
        }
    program->library = PRODUCTS "/" + std::to_string(std::hash<std::string>{}(text)) + ".so";
    if (access(program->library.c_str(), R_OK) == 0) return NVRTC_SUCCESS;
    // A misaligned access traps, as it would on a GPU.
    std::string own = program->library + std::to_string(gettid());
    std::string command = "c++ -std=c++17 -O1 -fPIC -shared -fno-strict-aliasing -fsanitize=alignment "
                          "-fsanitize-undefined-trap-on-error -I'" SOURCES "' -x c++ '" +
                          own + ".cu' -o '" + own + "' 2>'" + own + ".log'";
    std::ofstream(own + ".cu") << text;
    bool built = system(command.c_str()) == 0 && rename(own.c_str(), program->library.c_str()) == 0;
    program->log = contents(own + ".log");
    remove((own + ".cu").c_str()), remove((own + ".log").c_str());
    return built ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}
