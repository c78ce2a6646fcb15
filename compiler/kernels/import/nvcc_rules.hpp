// Makes Clang accept what nvcc accepts and real programs rely on.
#pragma once

namespace clang {
class Preprocessor;
class Token;
}  // namespace clang

namespace cgc::kernels {

/// Watches the parser's tokens, and turns `%laneid` in inline PTX into the `%%laneid` that Clang insists on.
class PtxEscaper {
public:
    void watch(clang::Preprocessor& preprocessor, const clang::Token& token);

private:
    bool is_in_template_ = false;
};

}  // namespace cgc::kernels
