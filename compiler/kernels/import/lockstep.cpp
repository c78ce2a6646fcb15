#include "compiler/kernels/import/lockstep.hpp"

#include <clang/AST/DeclTemplate.h>
#include <clang/AST/DynamicRecursiveASTVisitor.h>
#include <clang/AST/ExprCXX.h>
#include <clang/AST/StmtCXX.h>

#include "compiler/kernels/import/copies.hpp"
#include "compiler/kernels/import/session.hpp"

namespace cgc::kernels {
namespace {

bool has_any(const Outline& outline, size_t begin, size_t end, std::initializer_list<std::string_view> texts) {
    return std::any_of(outline.tokens.begin() + begin, outline.tokens.begin() + end,
                       [&](const Token& token) { return is_one_of(token, texts); });
}

void add_loop(Outline& outline, const Session& session, const clang::ForStmt& statement) {
    const std::optional<size_t> keyword = session.token_at(statement.getForLoc()),
                                close = session.token_at(statement.getRParenLoc()),
                                last = session.token_at(statement.getEndLoc());
    if (!keyword || !close || !last || !statement.getCond() || statement.getConditionVariable()) return;
    std::vector<size_t> semicolons;
    for (size_t i = *keyword; i < *close; ++i) {
        if (outline.tokens[i].text == ";") semicolons.push_back(i);
    }
    // A statement's range leaves out the semicolon after an expression.
    const size_t end = *last + (outline.tokens[*last].text != ";" && outline.tokens[*last + 1].text == ";");
    if (semicolons.size() == 2 && is_one_of(outline.tokens[end], {";", "}"}) &&
        !has_any(outline, *keyword, end, {"return", "break", "alloca", "__builtin_alloca"}))
        outline.lockstep_loops.push_back({*keyword, semicolons[0], semicolons[1], *close, end});
}

/// Looks only where a thread passes at most once.
void add_loops(Outline& outline, const Session& session, const clang::Stmt* statement) {
    if (const auto* loop = llvm::dyn_cast_or_null<clang::ForStmt>(statement)) return add_loop(outline, session, *loop);
    if (!llvm::isa_and_nonnull<clang::CompoundStmt, clang::IfStmt, clang::AttributedStmt>(statement)) return;
    for (const clang::Stmt* inner : statement->children()) add_loops(outline, session, inner);
}

/// Whether a kernel's body would mean something else in a template, where its own types are dependent, or with a
/// closure round its loop, to which a constexpr array is no constant.
class ObstacleFinder : public clang::ConstDynamicRecursiveASTVisitor {
public:
    bool finds_any(const clang::Stmt* body) { return !TraverseStmt(body); }

private:
    bool VisitTagDecl(const clang::TagDecl*) override { return false; }
    bool VisitLambdaExpr(const clang::LambdaExpr*) override { return false; }
    bool VisitVarDecl(const clang::VarDecl* variable) override {
        return variable->isStaticLocal() || !variable->isConstexpr() || variable->getType()->isArithmeticType();
    }
};

/// Another name has no earlier declaration, no friends and no template to specialise.
bool can_be_renamed(const Outline& outline, const Chunk& chunk) {
    const Function& kernel = chunk.functions.front();
    const auto befriends = [&](const Chunk& other) {
        return std::ranges::any_of(other.members, [&](const Chunk& member) {
            return std::ranges::count(member.functions, kernel.name, &Function::name) != 0;
        });
    };
    for (size_t i = chunk.begin; i + 2 < kernel.name_token; ++i) {
        if (outline.tokens[i].text == "template" && outline.tokens[i + 2].text == ">") return false;
    }
    return chunk.functions.size() == 1 && outline.tokens[kernel.name_token - 1].text != "::" &&
           kernel.parameters == kernel.name_token + 1 && std::ranges::none_of(outline.chunks, befriends);
}

}  // namespace

void find_lockstep_loops(Outline& outline, const Session& session, const clang::FunctionDecl& kernel) {
    // The copy's own `auto` parameter would take the place of the kernel's among the template's.
    const clang::FunctionTemplateDecl* pattern = kernel.getDescribedFunctionTemplate();
    if (kernel.doesThisDeclarationHaveABody() && !(pattern && pattern->isAbbreviated()) &&
        !ObstacleFinder().finds_any(kernel.getBody()))
        add_loops(outline, session, kernel.getBody());
}

const LockstepLoop* lockstep_loop_at(const Outline& outline, const Line& line) {
    const auto is_on_line = [&](const Token& token) {
        return token.line == line.second && is_one_of(token, {"for", "while", "do"}) &&
               outline.files[token.file] == line.first;
    };
    const auto loop = std::ranges::find_if(
        outline.lockstep_loops, [&](const LockstepLoop& known) { return is_on_line(outline.tokens[known.keyword]); });
    if (loop == outline.lockstep_loops.end() || std::ranges::count_if(outline.tokens, is_on_line) != 1) return nullptr;
    const Chunk* chunk = chunk_at(outline, loop->keyword);
    const bool is_suited = chunk && !chunk->functions.empty() && can_be_renamed(outline, *chunk) &&
                           !has_any(outline, chunk->begin, chunk->end, {"goto"});
    return is_suited ? &*loop : nullptr;
}

void hand_over_loop(std::vector<Token>& copy, const Outline& outline, const Chunk& chunk, const LockstepLoop& loop) {
    const auto text = [&](size_t token) -> std::string& { return copy[token - chunk.begin].text; };
    const Function& kernel = chunk.functions.front();
    text(kernel.name_token) = lockstep_copy_of(text(kernel.name_token), outline.tokens[loop.keyword].line);
    constexpr std::string_view context = "cgc_context";
    text(kernel.parameters).insert(text(kernel.parameters).find(context) + context.size(), ", const auto& cgc_meet");

    for (size_t i = loop.keyword - 1; outline.tokens[i].kind == Token::Kind::pragma; --i) text(i).clear();
    const std::string closure = "[&]() __attribute__((always_inline)) {";
    text(loop.keyword) = "{";
    text(loop.keyword + 1).clear();
    text(loop.after_start) = "; const auto cgc_goes_on = " + closure + " return static_cast<bool>((";
    text(loop.after_test) = ")); }; const auto cgc_step = " + closure;
    // `continue` ends the `do`.
    text(loop.after_step) = "; }; cgc_meet(cgc_goes_on, " + closure + " do {";
    text(loop.last) += " } while (false); cgc_step(); }); }";
}

std::string lockstep_copy_of(std::string copy, uint32_t line) {
    return copy.insert(copy.find(copy_prefix) + copy_prefix.size(), std::to_string(line));
}

}  // namespace cgc::kernels
