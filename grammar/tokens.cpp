#include "grammar/tokens.hpp"

#include <algorithm>
#include <string>

namespace cgc::syntax {
namespace {

using namespace std::string_view_literals;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_start(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_word_part(char c) { return is_word_start(c) || is_digit(c); }
bool is_line_end(char c) { return c == '\n' || c == '\r'; }
bool is_continuation_byte(char c) { return (c & 0xc0) == 0x80; }

class Scanner {
public:
    explicit Scanner(std::string_view source) : source_(source) { take("\xef\xbb\xbf"); }

    Token next() {
        const bool comments_close = skip_space();
        const auto begin = static_cast<uint32_t>(at_);
        if (!comments_close) at_ = source_.size();
        const Token::Kind kind = comments_close ? scan() : Token::Kind::unclosed_comment;
        return {kind, begin, static_cast<uint32_t>(at_)};
    }

private:
    bool done() const { return at_ >= source_.size(); }
    char peek(size_t ahead = 0) const { return at_ + ahead < source_.size() ? source_[at_ + ahead] : '\0'; }

    bool take(std::string_view text) {
        if (peek() != text[0] || source_.substr(at_, text.size()) != text) return false;
        at_ += text.size();
        return true;
    }

    bool take_line_splice() { return peek() == '\\' && (take("\\\r\n") || take("\\\n") || take("\\\r")); }

    bool skip_space() {
        while (!done()) {
            if (peek() == ' ' || (peek() >= '\t' && peek() <= '\r')) {
                ++at_;
            } else if (peek() == '/' && peek(1) == '/') {
                while (!done() && !is_line_end(peek())) {
                    if (!take_line_splice()) ++at_;
                }
            } else if (peek() == '/' && peek(1) == '*') {
                const size_t close = source_.find("*/", at_ + 2);
                if (close == std::string_view::npos) return false;
                at_ = close + 2;
            } else if (!take_line_splice()) {
                break;
            }
        }
        return true;
    }

    Token::Kind scan() {
        if (done()) return Token::Kind::end;
        if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)))) return number();
        if (is_word_start(peek())) return word();
        if (peek() == '"' || peek() == '\'') return quoted();
        return punctuation();
    }

    Token::Kind number() {
        while (is_word_part(peek()) || peek() == '.' || (peek() == '\'' && is_word_part(peek(1)))) {
            const bool is_exponent = "eEpP"sv.find(peek()) != std::string_view::npos;
            at_ += is_exponent && (peek(1) == '+' || peek(1) == '-') ? 2 : 1;
        }
        return Token::Kind::number;
    }

    Token::Kind word() {
        const size_t begin = at_;
        while (is_word_part(peek())) ++at_;
        const std::string_view text = source_.substr(begin, at_ - begin);
        const bool is_raw =
            peek() == '"' && (text == "R" || text == "LR" || text == "uR" || text == "UR" || text == "u8R");
        if (!is_raw) return Token::Kind::word;

        constexpr size_t longest_delimiter = 16;
        const size_t length = source_.substr(at_ + 1, longest_delimiter + 1).find('(');
        if (length == std::string_view::npos) return Token::Kind::word;
        const std::string closer = ")" + std::string(source_.substr(at_ + 1, length)) + "\"";
        const size_t close = source_.find(closer, at_);
        at_ = close == std::string_view::npos ? source_.size() : close + closer.size();
        return Token::Kind::string;
    }

    /// A quote that its line doesn't close, as in `#error don't`, takes the rest of the line as punctuation.
    Token::Kind quoted() {
        const char quote = source_[at_++];
        while (!done() && !is_line_end(peek())) {
            if (take_line_splice()) continue;
            const char c = source_[at_++];
            if (c == quote) return quote == '"' ? Token::Kind::string : Token::Kind::character;
            if (c == '\\' && !done()) ++at_;
        }
        return Token::Kind::punctuation;
    }

    Token::Kind punctuation() {
        static constexpr std::string_view long_ones[] = {
            "<<=", ">>=", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "++",
            "--",  "+=",  "-=", "*=", "/=", "%=", "&=", "|=", "^=", "->", "::"};
        const bool may_be_long = "<>=&|+-:"sv.find(peek(1)) != std::string_view::npos;
        if (!may_be_long || !std::ranges::any_of(long_ones, [&](std::string_view text) { return take(text); })) {
            ++at_;
            while (is_continuation_byte(peek())) ++at_;
        }
        return Token::Kind::punctuation;
    }

    std::string_view source_;
    size_t at_ = 0;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
    Scanner scanner(source);
    std::vector<Token> tokens{scanner.next()};
    while (tokens.back().kind != Token::Kind::end) tokens.push_back(scanner.next());
    return tokens;
}

std::vector<Token> free_words(std::string_view source) {
    std::vector<Token> words;
    std::string_view previous;
    for (const Token& token : tokenize(source)) {
        const bool is_member = previous == "." || previous == "->" || previous == "::";
        if (token.kind == Token::Kind::word && !is_member) words.push_back(token);
        previous = token.text(source);
    }
    return words;
}

}  // namespace cgc::syntax
