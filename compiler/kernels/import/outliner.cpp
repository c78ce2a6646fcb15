#include "compiler/kernels/import/outliner.hpp"

#include <clang/AST/ASTContext.h>
#include <clang/AST/DeclFriend.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/AST/DynamicRecursiveASTVisitor.h>
#include <clang/AST/ExprCXX.h>
#include <clang/AST/RecordLayout.h>
#include <fmt/format.h>
#include <llvm/Support/SaveAndRestore.h>

#include <utility>

#include "compiler/kernels/import/accessors.hpp"
#include "compiler/kernels/import/copy_marks.hpp"
#include "compiler/kernels/import/lockstep.hpp"
#include "compiler/kernels/import/spaces.hpp"

namespace cgc::kernels {
namespace {

using llvm::dyn_cast;
using llvm::isa;

/// Whether a name means something only inside its function or class.
bool is_local(const clang::NamedDecl& declaration) {
    if (declaration.isLocalExternDecl() || isa<clang::UsingDecl>(declaration)) return false;
    return declaration.isTemplateParameter() || isa<clang::ParmVarDecl>(declaration) ||
           !declaration.getDeclContext()->getRedeclContext()->isFileContext();
}

/// Marks the tokens of one declaration with what only the syntax tree knows.
class Marker : public clang::DynamicRecursiveASTVisitor {
public:
    Marker(Outline& outline, const Session& session, clang::Decl& declaration)
        : tokens_(outline.tokens), session_(session) {
        TraverseDecl(&declaration);
    }

    bool has_static_locals = false;
    bool has_shared_locals = false;

private:
    bool TraverseDecl(clang::Decl* declaration) override {
        const auto* function = llvm::dyn_cast_or_null<clang::FunctionDecl>(declaration);
        const llvm::SaveAndRestore inside(function_name_, function ? function->getNameAsString() : function_name_);
        return clang::DynamicRecursiveASTVisitor::TraverseDecl(declaration);
    }

    bool TraverseLambdaExpr(clang::LambdaExpr* lambda) override {
        const llvm::SaveAndRestore inside(function_name_, std::string("operator()"));
        return clang::DynamicRecursiveASTVisitor::TraverseLambdaExpr(lambda);
    }

    /// Unlike nvcc, NVRTC qualifies `__func__`. And a copy has another name.
    bool VisitPredefinedExpr(clang::PredefinedExpr* name) override {
        const std::optional<size_t> index = session_.token_at(name->getLocation());
        if (!index || !is_one_of(tokens_[*index], {"__func__", "__FUNCTION__"})) return true;
        tokens_[*index].text = fmt::format("{:?}", function_name_);
        tokens_[*index].kind = Token::Kind::literal;
        return true;
    }

    bool VisitNamedDecl(clang::NamedDecl* declaration) override {
        if (is_local(*declaration) && !isa<clang::CXXConstructorDecl>(declaration))
            mark_local(declaration->getLocation());
        return true;
    }

    bool VisitVarDecl(clang::VarDecl* variable) override {
        if (!variable->isStaticLocal()) return true;
        if (variable->hasAttr<clang::CUDASharedAttr>()) {
            has_shared_locals = true;
        } else if (!variable->getType().isConstant(variable->getASTContext())) {
            has_static_locals = true;
        }
        return true;
    }

    bool VisitDeclRefExpr(clang::DeclRefExpr* reference) override {
        if (is_local(*reference->getDecl())) mark_local(reference->getLocation());
        return true;
    }

    bool VisitMemberExpr(clang::MemberExpr* member) override {
        mark_local(member->getMemberLoc());
        return true;
    }

    bool VisitTemplateTypeParmTypeLoc(clang::TemplateTypeParmTypeLoc type) override {
        mark_local(type.getNameLoc());
        return true;
    }

    bool TraverseConstructorInitializer(clang::CXXCtorInitializer* initializer) override {
        if (initializer->isAnyMemberInitializer()) mark_local(initializer->getMemberLocation());
        return clang::DynamicRecursiveASTVisitor::TraverseConstructorInitializer(initializer);
    }

    void mark_local(clang::SourceLocation location) {
        if (const std::optional<size_t> index = session_.token_at(location)) tokens_[*index].is_local = true;
    }

    std::vector<Token>& tokens_;
    const Session& session_;
    std::string function_name_;
};

/// Finds the host member functions of the classes inside a function.
class LocalHostFinder : public clang::ConstDynamicRecursiveASTVisitor {
public:
    std::vector<const clang::CXXMethodDecl*> found;

private:
    bool VisitCXXMethodDecl(const clang::CXXMethodDecl* method) override {
        // Clang can't skip a body that gives the return type.
        if (method->hasSkippedBody() ||
            (has_written<clang::CUDAHostAttr>(*method) && !has_written<clang::CUDADeviceAttr>(*method)))
            found.push_back(method);
        return true;
    }
};

/// What a template or a friend declaration declares.
clang::Decl* unwrap(clang::Decl* declaration) {
    if (const auto* befriended = dyn_cast<clang::FriendDecl>(declaration); befriended && befriended->getFriendDecl()) {
        declaration = befriended->getFriendDecl();
    }
    const auto* pattern = dyn_cast<clang::TemplateDecl>(declaration);
    return pattern && pattern->getTemplatedDecl() ? pattern->getTemplatedDecl() : declaration;
}

std::string name_of(const clang::NamedDecl& declaration) {
    const auto* tag = dyn_cast<clang::TagDecl>(&declaration);
    if (tag && tag->getTypedefNameForAnonDecl()) return tag->getTypedefNameForAnonDecl()->getName().str();
    return declaration.getIdentifier() ? declaration.getName().str() : "";
}

bool is_floating_constant(const clang::Decl* declaration) {
    const auto* variable = dyn_cast<clang::VarDecl>(declaration);
    return variable && variable->hasInit() && !variable->isConstexpr() && !variable->isInvalidDecl() &&
           !variable->isTemplated() && !is_device_variable(*variable) &&
           variable->getType()->getBaseElementTypeUnsafe()->isFloatingType() && variable->evaluateValue();
}

class Outliner {
public:
    Outliner(Outline& outline, const Session& session)
        : outline_(outline), tokens_(outline.tokens), session_(session) {}

    void run(const Parsed& parsed) {
        restore_cuda_spelling(tokens_, parsed.first_token);
        for (clang::Decl* declaration : parsed.declarations) collect(declaration, parsed.first_token);
        const size_t first_chunk = outline_.chunks.size();
        cut_scope(parsed.first_token, tokens_.size(), 0);
        for (size_t i = first_chunk; i < outline_.chunks.size(); ++i) {
            Chunk& chunk = outline_.chunks[i];
            describe(chunk, chunk);
            std::ranges::sort(chunk.members, {}, &Chunk::begin);
            for (const std::string& name : chunk.names) outline_.chunks_by_name[name].push_back(i);
        }
        for (const Problem& problem : parsed.problems) {
            auto* chunk = const_cast<Chunk*>(chunk_at(outline_, problem.token));
            if (!chunk) continue;
            const bool is_in_definition = chunk->definition != 0 && problem.token >= chunk->definition;
            (is_in_definition ? chunk->definition_errors : chunk->errors).push_back(problem.diagnostic);
        }
        for (size_t i = first_chunk; i < outline_.chunks.size(); ++i) name_broken_kernel(i);
    }

private:
    /// Clang may not see a kernel in a declaration with an error. Its launches should still lead to that error.
    void name_broken_kernel(size_t index) {
        Chunk& chunk = outline_.chunks[index];
        if (chunk.errors.empty()) return;
        size_t i = chunk.begin;
        while (i < chunk.end && tokens_[i].text != "__global__") ++i;
        while (i + 1 < chunk.end && (tokens_[i].kind != Token::Kind::identifier || tokens_[i + 1].text != "(")) ++i;
        if (i + 1 >= chunk.end || llvm::is_contained(chunk.names, tokens_[i].text)) return;
        chunk.names.push_back(tokens_[i].text);
        chunk.is_host = false;
        outline_.chunks_by_name[tokens_[i].text].push_back(index);
    }

    /// Files the written declarations under the token of their name.
    void collect(clang::Decl* declaration, size_t first_token) {
        if (isa<clang::NamespaceDecl, clang::LinkageSpecDecl>(declaration)) {
            if (!session_.token_at(declaration->getLocation())) return;
            for (clang::Decl* inner : cast<clang::DeclContext>(declaration)->decls()) collect(inner, first_token);
            return;
        }
        const std::optional<size_t> name = session_.token_at(declaration->getLocation());
        if (declaration->isImplicit() || isa<clang::AccessSpecDecl>(declaration) || !name || *name < first_token)
            return;
        if (const auto* record = dyn_cast<clang::CXXRecordDecl>(declaration);
            isa<clang::ClassTemplateSpecializationDecl>(declaration) &&
            isTemplateInstantiation(record->getTemplateSpecializationKind())) {
            return;
        }
        if (const auto* variable = dyn_cast<clang::VarDecl>(declaration);
            variable && isTemplateInstantiation(variable->getTemplateSpecializationKind())) {
            return;
        }
        declarations_.emplace(*name, declaration);
        for (size_t i = session_.token_at(declaration->getBeginLoc()).value_or(*name); i < *name; ++i) {
            if (tokens_[i].text == "}") inner_braces_.insert(i);
        }
        const auto* tag = dyn_cast<clang::TagDecl>(unwrap(declaration));
        if (const auto close = tag ? session_.token_at(tag->getBraceRange().getEnd()) : std::nullopt) {
            inner_braces_.insert(*close);
        }
    }

    void cut_scope(size_t begin, size_t limit, size_t scope) {
        while (begin < limit) {
            const size_t open = block_opening(tokens_, begin, limit);
            if (open == 0) {
                const size_t end = end_of_declaration(tokens_, begin, limit, inner_braces_);
                outline_.chunks.push_back({begin, end, scope});
                begin = end;
                continue;
            }
            const size_t inner = outline_.scopes.size();
            outline_.scopes.push_back({begin, open + 1, scope});
            // An empty chunk declares the namespace itself.
            Chunk opening{open, open, inner};
            for (size_t i = begin; i < open; ++i) {
                if (tokens_[i].kind == Token::Kind::identifier && !outline_.chunks_by_name.contains(tokens_[i].text))
                    opening.names.push_back(tokens_[i].text);
            }
            outline_.chunks.push_back(std::move(opening));
            const size_t close = matching_bracket(tokens_, open, limit - 1);
            cut_scope(open + 1, close, inner);
            begin = close + 1;
        }
    }

    /// `outer` is the chunk at namespace scope that holds `chunk`, or is it.
    void describe(Chunk& chunk, Chunk& outer) {
        const auto first = declarations_.lower_bound(chunk.begin);
        std::vector<clang::Decl*> declared;
        for (auto at = first; at != declarations_.end() && at->first < chunk.end; ++at) declared.push_back(at->second);
        declarations_.erase(first, declarations_.lower_bound(chunk.end));

        // `void f(struct S*)` mentions a type, but isn't where it comes from.
        std::erase_if(declared, [](const clang::Decl* one) {
            const auto* tag = dyn_cast<clang::TagDecl>(one);
            return tag && !tag->isThisDeclarationADefinition() && !tag->isFreeStanding();
        });
        chunk.is_host = !declared.empty() && llvm::all_of(declared, is_host);
        for (clang::Decl* written : declared) {
            clang::Decl* declaration = unwrap(written);
            chunk.declarations.push_back(written);
            if (declaration != written) chunk.declarations.push_back(declaration);
            if (const auto* function = dyn_cast<clang::FunctionDecl>(declaration)) {
                describe_function(chunk, *function);
            } else if (const auto* tag = dyn_cast<clang::TagDecl>(declaration)) {
                describe_tag(chunk, *tag, outer);
            } else if (const auto* befriended = dyn_cast<clang::FriendDecl>(declaration)) {
                simplify_friend(chunk, *befriended);
            }
            if (!session_.is_library(written->getLocation())) describe_own(chunk, *written);
        }
        if (declared.size() > 1) chunk.definition = 0;
        if (!declared.empty() && llvm::all_of(declared, is_floating_constant)) make_constexpr(chunk);
    }

    static bool is_host(clang::Decl* written) {
        if (const auto* function = dyn_cast<clang::FunctionDecl>(unwrap(written))) return is_host_function(*function);
        const auto* variable = dyn_cast<clang::VarDecl>(unwrap(written));
        return variable && (is_host_variable(*variable) || is_computed_by_host(*variable));
    }

    /// The user's declarations, unlike Thrust's, can be named in a graph and can have copies.
    void describe_own(Chunk& chunk, clang::Decl& written) {
        const Marker marker(outline_, session_, written);
        mark_for_copy(outline_, session_, written);
        const auto* named = dyn_cast<clang::NamedDecl>(unwrap(&written));
        if (const auto* method = dyn_cast<clang::CXXMethodDecl>(&written))
            chunk.accessor = describe_accessor(session_, *method);
        if (!named || named->isCXXClassMember()) return;
        if (!name_of(*named).empty()) chunk.names.push_back(name_of(*named));
        if (const auto* enumeration = dyn_cast<clang::EnumDecl>(named); enumeration && !enumeration->isScoped()) {
            for (const auto* enumerator : enumeration->enumerators()) chunk.names.push_back(name_of(*enumerator));
        }
        const auto* function = dyn_cast<clang::FunctionDecl>(named);
        if (function && function->getIdentifier() && !is_host_function(*function))
            describe_free_function(chunk, *function, marker);
    }

    /// nvcc lets one `const float` initialise another; NVRTC does only if the first is constexpr.
    void make_constexpr(const Chunk& chunk) {
        for (size_t i = chunk.begin; i < chunk.end && tokens_[i].text != "="; ++i) {
            if (tokens_[i].text != "const") continue;
            tokens_[i].text = "constexpr";
            return;
        }
    }

    void describe_function(Chunk& chunk, const clang::FunctionDecl& function) {
        if (const auto* method = dyn_cast<clang::CXXMethodDecl>(&function); method && !method->isOutOfLine())
            chunk.stand_in = stand_in(*method, chunk.begin);
        // A friend template may have default arguments only where it is defined.
        if (!function.getFriendObjectKind() || !function.getDescribedFunctionTemplate() || is_host_function(function))
            chunk.definition = start_of_body(chunk, function);
        if (!has_written<clang::CUDADeviceAttr>(function)) erase_host_marks(chunk);
        if (function.doesThisDeclarationHaveABody()) empty_local_host_functions(chunk, function);
    }

    /// NVRTC refuses a lone `__host__`, even on a constexpr function.
    void erase_host_marks(const Chunk& chunk) {
        for (size_t i = chunk.begin; i < chunk.end; ++i) {
            if (tokens_[i].text == "__host__") tokens_[i].text.clear();
        }
    }

    void empty_local_host_functions(const Chunk& chunk, const clang::FunctionDecl& function) {
        const auto starts_class = [](const Token& token) { return is_one_of(token, {"struct", "class", "union"}); };
        if (std::none_of(tokens_.begin() + chunk.definition, tokens_.begin() + chunk.end, starts_class)) return;
        LocalHostFinder finder;
        finder.TraverseStmt(function.getBody());
        for (const clang::CXXMethodDecl* method : finder.found) {
            const std::optional<size_t> name = session_.token_at(method->getLocation());
            const std::optional<size_t> class_end = session_.token_at(method->getParent()->getBraceRange().getEnd());
            if (!name || !class_end) continue;
            Chunk local{*name, end_of_declaration(tokens_, *name, *class_end, {})};
            while (!is_one_of(tokens_[local.begin - 1], {";", "{", "}", ":"})) --local.begin;
            const size_t body = start_of_body(local, *method);
            if (body == 0) continue;
            erase_host_marks(local);
            if (!method->hasSkippedBody()) continue;
            for (size_t i = body; i < local.end; ++i) tokens_[i].text.clear();
            tokens_[body] = {.text = "{ __builtin_unreachable(); }"};
        }
    }

    /// NVRTC doesn't look for `friend class space::Name;` in inline namespaces, as it does for `friend space::Name;`.
    void simplify_friend(const Chunk& chunk, const clang::FriendDecl& befriended) {
        const clang::TypeSourceInfo* type = befriended.getFriendType();
        const auto tag = type ? type->getTypeLoc().getAs<clang::TagTypeLoc>() : clang::TagTypeLoc();
        if (tag && tag.getQualifierLoc() && !tag.getType()->isDependentType() &&
            is_one_of(tokens_[chunk.begin + 1], {"class", "struct"})) {
            tokens_[chunk.begin + 1].text.clear();
        }
    }

    /// From the tokens, since Clang skips the bodies of host functions.
    size_t start_of_body(const Chunk& chunk, const clang::FunctionDecl& function) const {
        size_t last = chunk.end - 1;
        while (last > chunk.begin && tokens_[last].text == ";") --last;
        if (tokens_[last].text != "}" || !function.isThisDeclarationADefinition()) return 0;
        const size_t brace = matching_bracket(tokens_, last, chunk.begin);
        for (size_t i = *session_.token_at(function.getLocation()); i < brace; ++i) {
            if (tokens_[i].text == "try" || (tokens_[i].text == ":" && isa<clang::CXXConstructorDecl>(function)))
                return i;
            if (is_one_of(tokens_[i], {"(", "[", "{"})) i = matching_bracket(tokens_, i, brace);
        }
        return brace;
    }

    void describe_free_function(Chunk& chunk, const clang::FunctionDecl& function, const Marker& marker) {
        const clang::FunctionTypeLoc type = function.getFunctionTypeLoc();
        const clang::Stmt* body = function.doesThisDeclarationHaveABody() ? function.getBody() : nullptr;
        Function described{name_of(function), function.getQualifiedNameAsString()};
        described.name_token = *session_.token_at(function.getLocation());
        described.parameters = type ? session_.token_at(type.getLParenLoc()).value_or(0) : 0;
        described.body = body ? session_.token_at(body->getBeginLoc()).value_or(0) : 0;
        described.is_kernel = function.hasAttr<clang::CUDAGlobalAttr>();
        if (described.is_kernel) find_lockstep_loops(outline_, session_, function);
        if (function.getFriendObjectKind() && !function.getQualifier() &&
            described.parameters == described.name_token + 1) {
            tokens_[described.name_token].is_local = true;  // It declares the function without needing it.
        }
        described.can_be_copied = !marker.has_static_locals && !marker.has_shared_locals && !function.isConstexpr() &&
                                  described.parameters > described.name_token && !function.getFriendObjectKind();
        chunk.functions.push_back(std::move(described));
    }

    /// A virtual function adds a pointer to its class, and a constructor lets derived classes use its tail padding.
    static std::string stand_in(const clang::CXXMethodDecl& method, size_t unique) {
        if (method.isVirtual()) return "__device__ virtual void cgc_host_only_" + std::to_string(unique) + "() {}";
        const clang::CXXRecordDecl& record = *method.getParent();
        if (!isa<clang::CXXConstructorDecl>(method) || record.isDependentType() || record.isInvalidDecl()) return {};
        const clang::ASTRecordLayout& layout = record.getASTContext().getASTRecordLayout(&record);
        if (record.isEmpty() || layout.getDataSize() == layout.getSize()) return {};
        const bool is_default = method.getNumParams() == 0;
        return "__device__ " + name_of(record) + (is_default ? "() {}" : "(char (*)[" + std::to_string(unique) + "]);");
    }

    void describe_tag(Chunk& chunk, const clang::TagDecl& tag, Chunk& outer) {
        if (const auto* packing = tag.getAttr<clang::MaxFieldAlignmentAttr>())
            outer.packing = packing->getAlignment() / 8;

        const std::optional<size_t> open = session_.token_at(tag.getBraceRange().getBegin());
        const std::optional<size_t> close = session_.token_at(tag.getBraceRange().getEnd());
        if (!isa<clang::RecordDecl>(tag) || !open || !close) return;
        if (tag.getIdentifier()) chunk.definition = start_of_bases(cast<clang::CXXRecordDecl>(tag), *open);
        for (clang::Decl* member : tag.decls()) collect(member, *open);
        for (size_t begin = *open + 1; begin < *close;) {
            Chunk member{begin, end_of_declaration(tokens_, begin, *close, inner_braces_)};
            begin = member.end;
            describe(member, outer);
            if (!member.declarations.empty()) outer.members.push_back(std::move(member));
        }
    }

    size_t start_of_bases(const clang::CXXRecordDecl& record, size_t brace) const {
        size_t start = *session_.token_at(record.getLocation());
        for (int conditionals = 0; start < brace; ++start) {
            if (tokens_[start].text == "?") ++conditionals;
            if (tokens_[start].text == ":" && conditionals-- == 0) break;
        }
        return record.hasAttr<clang::FinalAttr>() ? start - 1 : start;
    }

    Outline& outline_;
    std::vector<Token>& tokens_;
    const Session& session_;
    std::multimap<size_t, clang::Decl*> declarations_;
    std::set<size_t> inner_braces_;  ///< Closing braces that don't end their declaration.
};

}  // namespace

void extend_outline(Outline& outline, const Session& session, const Parsed& parsed) {
    Outliner(outline, session).run(parsed);
}

}  // namespace cgc::kernels
