// The C and C++ libraries: see primitives.cuh.

namespace cgc_models {

// Clocks.

inline long now() { return cgc_unknown("a clock"); }
inline long clock() { return now(); }
inline long time(long* copy) { return copy ? *copy = now() : now(); }
inline int gettimeofday(long* parts, ...) { return parts[0] = now(), parts[1] = now(), 0; }
inline int clock_gettime(int, long* parts) { return parts[0] = now(), parts[1] = now(), 0; }
inline double omp_get_wtime() { return now(); }
inline long _ZNSt6chrono3_V212steady_clock3nowEv() { return now(); }
inline long _ZNSt6chrono3_V212system_clock3nowEv() { return now(); }

// The C library.

inline int __cxa_atexit(...) { return 0; }
inline void* malloc(size_t bytes) { return cgc_allocate_host(bytes); }
inline void* aligned_alloc(size_t, size_t bytes) { return cgc_allocate_host(bytes); }
inline int posix_memalign(void** to, size_t, size_t bytes) { return *to = cgc_allocate_host(bytes), 0; }
inline void* calloc(size_t count, size_t size) {
    void* memory = cgc_allocate_host(count * size);
    return cgc_fill(memory, 0, count * size), memory;
}
inline void free(void* pointer) { cgc_free(pointer); }
inline void* memcpy(void* to, const void* from, size_t bytes) { return cgc_copy(to, from, bytes), to; }
inline void* memmove(void* to, const void* from, size_t bytes) { return cgc_move(to, from, bytes), to; }
inline void* memset(void* to, int byte, size_t bytes) { return cgc_fill(to, byte, bytes), to; }
inline int memcmp(const unsigned char* a, const unsigned char* b, size_t bytes) {
    for (size_t i = 0; i < bytes; ++i) {
        if (a[i] != b[i]) return a[i] - b[i];
    }
    return 0;
}
inline size_t strlen(const char* text) {
    size_t length = 0;
    while (text[length] != 0) ++length;
    return length;
}
inline int strncmp(const unsigned char* a, const unsigned char* b, size_t most) {
    for (size_t i = 0; i < most; ++i) {
        if (a[i] != b[i] || a[i] == 0) return a[i] - b[i];
    }
    return 0;
}
inline int strcmp(const unsigned char* a, const unsigned char* b) { return strncmp(a, b, -1); }
inline char* strcpy(char* to, const char* from) { return cgc_copy(to, from, strlen(from) + 1), to; }
inline void* memchr(unsigned char* text, int letter, size_t bytes) {
    for (size_t i = 0; i < bytes; ++i) {
        if (text[i] == static_cast<unsigned char>(letter)) return text + i;
    }
    return nullptr;
}
inline int error_number;
inline int* __errno_location() { return &error_number; }

inline bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/// C23 adds the prefix `0b`.
inline unsigned long parse_integer(const char* text, char** end, int base, bool is_signed, bool is_c23) {
    const auto digit = [](char c) {
        return c >= '0' && c <= '9' ? c - '0' : (c | 32) >= 'a' && (c | 32) <= 'z' ? (c | 32) - 'a' + 10 : 36;
    };
    cgc_demand(base == 0 || (base >= 2 && base <= 36), "the base must be 0, or from 2 to 36");
    const char* at = text;
    while (is_space(*at)) ++at;
    const bool is_negative = *at == '-';
    if (*at == '-' || *at == '+') ++at;
    const int marked = *at != '0' ? 0 : (at[1] | 32) == 'x' ? 16 : is_c23 && (at[1] | 32) == 'b' ? 2 : 0;
    if (marked != 0 && (base == 0 || base == marked) && digit(at[2]) < marked) base = marked, at += 2;
    if (base == 0) base = *at == '0' ? 8 : 10;

    const char* const first = at;
    const unsigned long most = is_signed ? (~0UL >> 1) + is_negative : ~0UL;
    unsigned long number = 0;
    bool overflows = false;
    for (int next; (next = digit(*at)) < base; ++at) {
        overflows |= number > (most - next) / base;
        number = number * base + next;
    }
    if (end) *end = const_cast<char*>(at == first ? text : at);
    if (overflows) return error_number = 34, most;  // ERANGE
    return is_negative ? -number : number;
}
// Since 2.38, glibc's headers give C++ the second of these names.
#define CGC_PARSE(NAME, IS_SIGNED)                                        \
    inline long NAME(const char* text, char** end, int base) {            \
        return parse_integer(text, end, base, IS_SIGNED, false);          \
    }                                                                     \
    inline long __isoc23_##NAME(const char* text, char** end, int base) { \
        return parse_integer(text, end, base, IS_SIGNED, true);           \
    }
CGC_PARSE(strtol, true);
CGC_PARSE(strtoll, true);
CGC_PARSE(strtoimax, true);
CGC_PARSE(strtoul, false);
CGC_PARSE(strtoull, false);
CGC_PARSE(strtoumax, false);
inline double strtod(const char* text, char** end) { return cgc_parse_double(text, end); }
inline float strtof(const char* text, char** end) { return cgc_parse_float(text, end); }
inline long atol(const char* text) { return strtol(text, nullptr, 10); }
inline long atoll(const char* text) { return strtol(text, nullptr, 10); }
inline int atoi(const char* text) { return int(atol(text)); }
inline double atof(const char* text) { return strtod(text, nullptr); }

inline int scan(const char* text, const char* format, __builtin_va_list list, bool is_c23) {
    int count = 0;
    for (; *format != 0; ++format) {
        while ((*format == '%' || is_space(*format)) && is_space(*text)) ++text;
        if (is_space(*format)) continue;
        if (*text == 0) return count > 0 ? count : -1;
        if (*format != '%' || *++format == '%') {
            if (*text++ != *format) return count;
            continue;
        }
        bool is_long = false;
        for (; *format == 'l' || *format == 'z'; ++format) is_long = true;
        void* to = __builtin_va_arg(list, void*);
        char* end = const_cast<char*>(text);
        if (*format == 's' && !is_long) {
            while (*end != 0 && !is_space(*end)) ++end;
            cgc_copy(to, text, end - text), static_cast<char*>(to)[end - text] = 0;
        } else if (*format == 'e' || *format == 'f' || *format == 'g') {
            const double number = is_long ? strtod(text, &end) : strtof(text, &end);
            if (end != text) is_long ? *static_cast<double*>(to) = number : *static_cast<float*>(to) = float(number);
        } else {
            const int base = *format == 'd' || *format == 'u' ? 10 : *format == 'x' ? 16 : 0;
            cgc_demand(base != 0 || *format == 'i', "a graph scans only with %d, %i, %u, %x, %e, %f, %g and %s");
            const long number = parse_integer(text, &end, base, *format == 'd' || *format == 'i', is_c23);
            if (end != text) is_long ? *static_cast<long*>(to) = number : *static_cast<int*>(to) = int(number);
        }
        if (end == text) return count;
        text = end, ++count;
    }
    return count;
}
#define CGC_SCAN(NAME, IS_C23)                                   \
    inline int NAME(const char* text, const char* format, ...) { \
        __builtin_va_list list;                                  \
        __builtin_va_start(list, format);                        \
        return scan(text, format, list, IS_C23);                 \
    }
CGC_SCAN(__isoc99_sscanf, false);
CGC_SCAN(__isoc23_sscanf, true);

inline int abs(int x) { return x < 0 ? -x : x; }
inline long labs(long x) { return x < 0 ? -x : x; }
inline long llabs(long x) { return x < 0 ? -x : x; }
inline double ldexp(double x, int power) {
    // In steps that a double can hold, as musl does. Only the last may round.
    for (int step = 0; step < 2; ++step) {
        const bool is_high = power > 1023, is_low = power < -1022;
        x *= is_high ? 0x1p1023 : is_low ? 0x1p-969 : 1;
        power += is_high ? -1023 : is_low ? 969 : 0;
    }
    return x * __builtin_bit_cast(double, (1023L + min(max(power, -1022), 1023)) << 52);
}
inline float ldexpf(float x, int power) { return float(ldexp(x, power)); }
inline double scalbn(double x, int power) { return ldexp(x, power); }
inline float scalbnf(float x, int power) { return ldexpf(x, power); }
inline double frexp(double x, int* power) {
    const bool is_tiny = ::fabs(x) < 0x1p-1022;
    const unsigned long bits = __builtin_bit_cast(unsigned long, is_tiny ? x * 0x1p64 : x), field = bits >> 52 & 0x7ff;
    if (x == 0 || field == 0x7ff) return *power = 0, x;
    *power = int(field) - 1022 - (is_tiny ? 64 : 0);
    return __builtin_bit_cast(double, (bits & ~(0x7ffUL << 52)) | 1022UL << 52);
}
inline float frexpf(float x, int* power) { return float(frexp(x, power)); }
inline int ilogb(double x) {
    int power;
    frexp(x, &power);
    return x == 0 || x != x ? FP_ILOGB0 : ::fabs(x) > DBL_MAX ? __INT_MAX__ : power - 1;
}
inline int ilogbf(float x) { return ilogb(x); }
inline double modf(double x, double* whole) {
    *whole = ::trunc(x);
    const double part = x == *whole ? 0 : ::fabs(x - *whole);
    return __builtin_bit_cast(long, x) < 0 ? -part : part;
}
inline float modff(float x, float* whole) {
    double wide;
    const float part = float(modf(x, &wide));
    return *whole = float(wide), part;
}

// glibc's `rand`: each number is the sum of the 3rd and the 31st before it, less its last bit.
inline struct Generator {
    unsigned ring[31], oldest;
    bool is_seeded;
} generator;
inline int rand() {
    cgc_demand(generator.is_seeded,
               "a launch can't go on from the last one's random numbers; call 'srand' at the start of the graph");
    unsigned& sum = generator.ring[(generator.oldest + 3) % 31];
    sum += generator.ring[generator.oldest];
    generator.oldest = (generator.oldest + 1) % 31;
    return int(sum >> 1);
}
inline void srand(unsigned seed) {
    generator = {{seed == 0 ? 1 : seed}, 0, true};
    for (int i = 1; i < 31; ++i)
        generator.ring[i] = (16807L * int(generator.ring[i - 1]) % 2147483647 + 2147483647) % 2147483647;
    for (int i = 0; i < 310; ++i) rand();
}

// Printing. Anything else that a stream does has no body, and so is an error.

inline const long stdout = 1;
inline const long stderr = 2;
inline int vprintf(const char* format, void* list) { return cgc_print_list(format, list), 0; }
inline int vfprintf(void* stream, const char* format, void* list) {
    return cgc_check_stream(stream), vprintf(format, list);
}
inline int vsnprintf(char* to, size_t room, const char* format, void* list) {
    return cgc_format_list(to, room, format, list);
}
inline int vsprintf(char* to, const char* format, void* list) { return vsnprintf(to, ~0UL >> 1, format, list); }
inline int fflush(...) { return 0; }
inline int puts(const char* text) { return ::printf("%s\n", text), 0; }
inline int fputs(const char* text, FILE* stream) { return ::fprintf(stream, "%s", text), 0; }
inline int putchar(int letter) { return ::printf("%c", letter), letter; }
#define CGC_INSERT(NAME, TYPE, FORMAT) \
    inline void* NAME(void* stream, TYPE value) { return cgc_check_stream(stream), ::printf(FORMAT, value), stream; }
CGC_INSERT(_ZNSolsEb, bool, "%d");
CGC_INSERT(_ZNSolsEs, short, "%d");
CGC_INSERT(_ZNSolsEt, unsigned short, "%d");
CGC_INSERT(_ZNSolsEi, int, "%d");
CGC_INSERT(_ZNSolsEj, unsigned, "%u");
CGC_INSERT(_ZNSolsEl, long, "%ld");
CGC_INSERT(_ZNSolsEm, unsigned long, "%lu");
CGC_INSERT(_ZNSolsEx, long, "%ld");
CGC_INSERT(_ZNSolsEy, unsigned long, "%lu");
CGC_INSERT(_ZNSolsEf, float, "%g");
CGC_INSERT(_ZNSolsEd, double, "%g");
CGC_INSERT(_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_c, char, "%c");
CGC_INSERT(_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc, const char*, "%s");
inline void* _ZSt16__ostream_insertIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_PKS3_l(void* stream,
                                                                                           const char* text,
                                                                                           long length) {
    return cgc_check_stream(stream), ::printf("%.*s", int(length), text), stream;
}
inline void* _ZSt4endlIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_(void* stream) {
    return cgc_check_stream(stream), ::printf("\n"), stream;
}
inline void* _ZNSo5flushEv(void* stream) { return stream; }

// The C++ library: `new` and `delete`, in each of their forms.

inline const char __libc_single_threaded = 1;
#define CGC_NEW(NAME) \
    inline void* NAME(size_t bytes, ...) { return cgc_allocate_host(bytes); }
#define CGC_DELETE(NAME) \
    inline void NAME(void* pointer, ...) { cgc_free(pointer); }
CGC_NEW(_Znwm);
CGC_NEW(_Znam);
CGC_NEW(_ZnwmSt11align_val_t);
CGC_NEW(_ZnamSt11align_val_t);
CGC_NEW(_ZnwmRKSt9nothrow_t);
CGC_NEW(_ZnamRKSt9nothrow_t);
CGC_DELETE(_ZdlPv);
CGC_DELETE(_ZdaPv);
CGC_DELETE(_ZdlPvm);
CGC_DELETE(_ZdaPvm);
CGC_DELETE(_ZdlPvmSt11align_val_t);
CGC_DELETE(_ZdaPvmSt11align_val_t);

#undef CGC_PARSE
#undef CGC_SCAN
#undef CGC_INSERT
#undef CGC_NEW
#undef CGC_DELETE

}  // namespace cgc_models
