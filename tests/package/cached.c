/* Compiles a graph through the C API, and says whether the compiler had to be loaded. */
#include <cgc/cgc.h>
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
    const char* values[] = {"n=77", NULL};
    cgc_jit_options options = CGC_JIT_DEFAULTS;
    cgc_program* program = NULL;
    cgc_parameter size;
    options.values = values;
    if (argc != 2 || cgc_jit(argv[1], &options, &program) || cgc_program_parameter(program, 0, &size)) {
        puts(cgc_last_error());
        return 1;
    }
    const int loaded =
        dlopen("libcgc_compiler.so", RTLD_LAZY | RTLD_NOLOAD) || dlopen("libnvrtc.so.13", RTLD_LAZY | RTLD_NOLOAD);
    printf("%s=%d %s\n", size.name, (int)size.size, loaded ? "compiled" : "cached");
    cgc_program_destroy(program);
    return 0;
}
