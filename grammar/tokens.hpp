// C++'s tokens, before preprocessing. Any bytes can be split: what fits nothing else is punctuation.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace cgc::syntax {

struct Token {
    enum class Kind : uint8_t { word, number, character, string, punctuation, unclosed_comment, end };

    Kind kind = Kind::end;
    uint32_t begin = 0;
    uint32_t end = 0;

    std::string_view text(std::string_view source) const { return source.substr(begin, end - begin); }
};

/// The last token is an `end`. `<<<` is `<<` and `<`, as in `<< <`; `>>>` likewise.
std::vector<Token> tokenize(std::string_view source);

/// The words that could name a variable: those that follow no `.`, `->` or `::`.
std::vector<Token> free_words(std::string_view source);

}  // namespace cgc::syntax
