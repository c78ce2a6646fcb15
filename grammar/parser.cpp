// The grammar, in Spirit X3. `a > b` commits: once `a` has matched, `b` must. Choices that need more than one token
// look ahead with rules that hold no expression, so no expression or statement is parsed twice.
#include <algorithm>

#include "grammar/primitives.hpp"
#include "grammar/syntax.hpp"

#ifdef __clang__
#pragma clang diagnostic ignored "-Woverloaded-shift-op-parentheses"
#endif
#pragma GCC diagnostic ignored "-Wparentheses"

namespace cgc::syntax {
namespace rules {

constexpr std::string_view type_words[] = {"void", "bool",  "char",   "short",  "int",
                                           "long", "float", "double", "signed", "unsigned"};
constexpr std::string_view qualifiers[] = {"const", "volatile", "__restrict__", "__restrict"};
constexpr std::string_view statement_words[] = {"if",    "else",     "for",    "while",  "do",
                                                "break", "continue", "return", "switch", "goto"};
constexpr std::string_view other_keywords[] = {"sizeof",   "alignof", "constexpr", "struct",
                                               "template", "extern",  "static"};
constexpr std::string_view cast_words[] = {"static_cast", "reinterpret_cast", "const_cast"};
constexpr std::string_view prefix_operators[] = {"+", "-", "!", "~", "*", "&", "++", "--"};
constexpr std::string_view assignment_operators[] = {"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="};

template <const auto& words>
Cursor one_of(TreeBuilder& builder, Cursor at, std::string_view = {}) {
    return std::find(std::begin(words), std::end(words), builder.text(at)) != std::end(words) ? at + 1 : nullptr;
}

template <Token::Kind kind>
Cursor of_kind(TreeBuilder&, Cursor at, std::string_view) {
    return at->kind == kind ? at + 1 : nullptr;
}

template <char opener>
Cursor bracketed(TreeBuilder& builder, Cursor at, std::string_view) {
    return builder.text(at)[0] == opener ? builder.skip_brackets(at) : nullptr;
}

/// `<<<` or `>>>`, with or without a space before its last character.
template <char angle>
Cursor chevrons(TreeBuilder& builder, Cursor at, std::string_view = {}) {
    constexpr char two[] = {angle, angle, '\0'};
    return builder.text(at) == two && builder.text(at + 1) == two + 1 ? at + 2 : nullptr;
}

Cursor match_identifier(TreeBuilder& builder, Cursor at, std::string_view) {
    const bool is_name = at->kind == Token::Kind::word && !one_of<type_words>(builder, at) &&
                         !one_of<qualifiers>(builder, at) && !one_of<statement_words>(builder, at) &&
                         !one_of<other_keywords>(builder, at);
    return is_name ? at + 1 : nullptr;
}

Cursor match_binary_operator(TreeBuilder& builder, Cursor at, std::string_view) {
    return precedence(builder.text(at)) > precedence(",") && !chevrons<'>'>(builder, at) ? at + 1 : nullptr;
}

Cursor match_template_arguments(TreeBuilder& builder, Cursor at, std::string_view) {
    return builder.skip_template_arguments(at);
}

/// `<float, 4>` in `f<float, 4>(x)`. Only the name's meaning tells that from comparisons, so this goes by how it is
/// written: with no space outside the brackets, and in none of the shapes that comparisons take.
Cursor match_call_template_arguments(TreeBuilder& builder, Cursor at, std::string_view) {
    const Cursor end = builder.skip_template_arguments(at);
    if (!end || builder.text(end) != "(" || at[-1].end != at->begin || end[-1].end != end->begin) return nullptr;
    const auto has = [&](std::string_view text) {
        return std::any_of(at, end, [&](const Token& token) { return builder.text(&token) == text; });
    };
    const bool has_type = std::any_of(at, end, [&](const Token& token) { return one_of<type_words>(builder, &token); });
    const bool has_name =
        std::any_of(at, end, [&](const Token& token) { return match_identifier(builder, &token, {}); });
    const bool may_be_list = has(",") && has_name && !has_type && builder.text(builder.skip_brackets(end)) != ";";
    return has("&&") || has("||") || has("?") || has("==") || has("!=") || has("&") || has("|") || may_be_list ? nullptr
                                                                                                               : end;
}

Cursor match_cuda_expression(TreeBuilder& builder, Cursor at, std::string_view) {
    const Cursor end = builder.skip_expression(at);
    return end == at || one_of<statement_words>(builder, at) ? nullptr : end;
}

constexpr Terminal identifier{"a name", match_identifier};
constexpr Terminal number{"a number", of_kind<Token::Kind::number>};
constexpr Terminal character{"a character", of_kind<Token::Kind::character>};
constexpr Terminal string{"a string in double quotes", of_kind<Token::Kind::string>};
constexpr Terminal punctuation{"an operator", of_kind<Token::Kind::punctuation>};
constexpr Terminal type_word{"a type", one_of<type_words>};
constexpr Terminal qualifier{"a qualifier", one_of<qualifiers>};
constexpr Terminal cast_word{"a cast", one_of<cast_words>};
constexpr Terminal prefix_operator{"an operator", one_of<prefix_operators>};
constexpr Terminal assignment_operator{"an operator", one_of<assignment_operators>};
constexpr Terminal binary_operator{"an operator", match_binary_operator};
constexpr Terminal open_launch{"'<<<'", chevrons<'<'>};
constexpr Terminal close_launch{"'>>>'", chevrons<'>'>};
constexpr Terminal template_arguments{"template arguments", match_template_arguments};
constexpr Terminal call_template_arguments{"template arguments", match_call_template_arguments};
constexpr Terminal cuda_braces{"'{'", bracketed<'{'>};
constexpr Terminal cuda_parentheses{"'('", bracketed<'('>};
constexpr Terminal cuda_expression{"an expression", match_cuda_expression};

constexpr auto token = node(Kind::token);
constexpr auto code = node(Kind::code);
constexpr auto name = node(Kind::name)[identifier];

// The second argument completes "expected …".
// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name being declared.
#define CGC_RULE(rule_name, description) \
    constexpr x3::rule<struct rule_name##_id> rule_name { description }
// NOLINTEND(bugprone-macro-parentheses)

// Types. These rules make no nodes, so they also serve to look ahead.
CGC_RULE(qualified_name, "a name");
CGC_RULE(base_type, "a type");
CGC_RULE(stars, "'*'");
CGC_RULE(type, "a type");
CGC_RULE(starts_variables, "a declaration");
CGC_RULE(starts_cast, "a cast");

constexpr auto qualified_name_def = -"::"_t >> identifier >> *(-template_arguments >> "::"_t >> identifier);
constexpr auto base_type_def = *qualifier >> (type_word >> *(type_word | qualifier) |
                                              -"struct"_t >> qualified_name >> -template_arguments >> *qualifier);
constexpr auto stars_def = +("*"_t >> *qualifier);
constexpr auto type_def = base_type >> -stars;
constexpr auto starts_variables_def = type >> -"&"_t >> identifier;
constexpr auto starts_cast_def = "("_t >> (qualified_name >> ")"_t >> (identifier | type_word | "sizeof"_t | number |
                                                                       character | "("_t | "!"_t | "~"_t) |
                                           !(qualified_name >> ")"_t) >> type >> ")"_t);

BOOST_SPIRIT_DEFINE(qualified_name, base_type, stars, type, starts_variables, starts_cast)

// Expressions.
CGC_RULE(expression, "an expression");
CGC_RULE(assignment, "an expression");
CGC_RULE(operators, "an expression");
CGC_RULE(unary, "an expression");
CGC_RULE(postfix, "an expression");
CGC_RULE(primary, "an expression");
CGC_RULE(item, "an expression");
CGC_RULE(braces, "'{'");
CGC_RULE(arguments, "'('");
CGC_RULE(indices, "an index and its bound, such as 'i < n'");

constexpr auto type_node = node(Kind::type)[type];

constexpr auto expression_def = node(Kind::binary)[assignment >> *(token[","_t] > assignment)];
constexpr auto assignment_def =
    nested[operators >> -(suffix(Kind::conditional)["?"_t > expression > ":"_t > assignment] |
                          suffix(Kind::assignment)[token[assignment_operator] > item])];
constexpr auto operators_def = node(Kind::binary)[unary >> *(token[binary_operator] > unary)];
constexpr auto unary_def =
    node(Kind::prefix)[token[prefix_operator] > nested[unary]] |
    node(Kind::measure)[token["sizeof"_t | "alignof"_t] >>
                        (&("("_t >> type >> ")"_t) >> "("_t >> type_node >> ")"_t | x3::expect[nested[unary]])] |
    &starts_cast >> node(Kind::cast)["("_t >> type_node >> ")"_t > nested[unary]] | postfix;
constexpr auto postfix_def =
    primary >>
    *(suffix(Kind::subscript)["["_t > expression > "]"_t] | suffix(Kind::call)[arguments] |
      suffix(Kind::member)[token["."_t | "->"_t] > node(Kind::name)[identifier >> -call_template_arguments]] |
      suffix(Kind::postfix)[token["++"_t | "--"_t]]);
constexpr auto primary_def = node(Kind::number)[number] | node(Kind::character)[character] |
                             node(Kind::string)[+string] | ("("_t > expression > ")"_t) |
                             node(Kind::cast)[cast_word > "<"_t > type_node > ">"_t > "("_t > expression > ")"_t] |
                             node(Kind::reduce)["reduce"_t >> "("_t >> token[punctuation | "min"_t | "max"_t] >> ","_t >
                                                indices > ":"_t > code[cuda_expression] > ")"_t] |
                             node(Kind::construct)[node(Kind::type)[base_type] >> braces] |
                             node(Kind::name)[qualified_name >> -call_template_arguments | type_word >> &"("_t];
constexpr auto item_def = braces | assignment;
constexpr auto designated = node(Kind::designated)["."_t > name > "="_t > item];
constexpr auto braces_def = node(Kind::braces)["{"_t >> nested[-((designated | item) % ","_t)] >> -","_t > "}"_t];
constexpr auto arguments_def = "("_t >> (")"_t | x3::expect[item] >> *(","_t > item) > ")"_t);
constexpr auto index = node(Kind::index);
constexpr auto indices_def =
    node(Kind::indices)[index[name >> ("<"_t > assignment)] >> *(","_t > index[name > "<"_t > assignment])];

BOOST_SPIRIT_DEFINE(expression, assignment, operators, unary, postfix, primary, item, braces, arguments, indices)

// Statements.
CGC_RULE(statement, "a statement");
CGC_RULE(body, "a statement");
CGC_RULE(block, "'{'");
CGC_RULE(simple_statement, "a statement");
CGC_RULE(control_statement, "a statement");
CGC_RULE(declarator, "a name");
CGC_RULE(extents, "'['");
CGC_RULE(after, "'after'");
CGC_RULE(forall_body, "one expression, or statements in braces");

constexpr auto clause = node(Kind::clause);
constexpr auto list = node(Kind::list);

constexpr auto extents_def = node(Kind::extents)[+clause["["_t >> -expression > "]"_t]];
constexpr auto declarator_def =
    node(Kind::declarator)[-node(Kind::pointer)[stars >> -"&"_t | "&"_t] >> name >> -extents >>
                           -node(Kind::initialiser)[("="_t > item) | braces | list[arguments]]];
constexpr auto after_def = node(Kind::after)["after"_t > name >> *(","_t > name)];
constexpr auto static_constant = -("static"_t >> &("const"_t | "constexpr"_t));
constexpr auto storage = "state"_t | "host"_t | "constexpr"_t;
constexpr auto simple_statement_def =
    node(Kind::block)[";"_t] |
    node(Kind::variables)[static_constant >> (token[storage >> &starts_variables] | &starts_variables) >>
                          node(Kind::type)[base_type] >> declarator >> *(","_t > declarator) > ";"_t] |
    node(Kind::launch)[node(Kind::name)[qualified_name >> -template_arguments] >>
                       list[open_launch > item > ","_t > item >> *(","_t > assignment) > close_launch] >
                       list[arguments] >> -after > ";"_t] |
    node(Kind::expression)[expression >> -after > ";"_t] |
    // Never matches: it words the error for a declaration that has no name.
    (&(qualifier | type_word) >> type > identifier);
constexpr auto forall_body_def = code[cuda_braces] | (code[cuda_expression] > ";"_t);
constexpr auto control_statement_def =
    node(Kind::if_else)["if"_t > "("_t > expression > ")"_t > body >> -("else"_t > body)] |
    node(Kind::for_loop)["for"_t > "("_t > simple_statement >> clause[-expression > ";"_t] >>
                         clause[-expression > ")"_t] > body] |
    node(Kind::while_loop)["while"_t > "("_t > expression > ")"_t > body] |
    node(Kind::do_loop)["do"_t > body > "while"_t > "("_t > expression > ")"_t > ";"_t] |
    node(Kind::jump)[token["break"_t | "continue"_t | "return"_t] > ";"_t];
constexpr auto statement_def =
    nested[block | control_statement | node(Kind::forall)["forall"_t >> "("_t > indices > ")"_t > forall_body] |
           node(Kind::labelled)[name >> ":"_t > body] | simple_statement];
// The braces of an `if` or a loop are not a level of their own.
constexpr auto body_def = block | statement;
constexpr auto block_def = node(Kind::block)["{"_t >> *(!"}"_t >> recovering[x3::expect[statement]]) > "}"_t];

BOOST_SPIRIT_DEFINE(statement, body, block, simple_statement, control_statement, declarator, extents, after,
                    forall_body)

// Declarations.
CGC_RULE(declaration, "'import', 'cuda', 'kernel', 'const', 'graph' or 'extern'; other C++ goes in 'cuda { }'");
CGC_RULE(parameter, "a parameter, such as 'size n' or 'in float x[n]'");
CGC_RULE(parameters, "'('");
CGC_RULE(list_length, "the list's length, in brackets");
CGC_RULE(member_extents, "the extents of each array, after the list's length");
CGC_RULE(kernel_rest, "a name");
CGC_RULE(extern_kind, "'graph' or 'host'");

constexpr auto default_value = node(Kind::initialiser)["="_t > item];
constexpr auto direction = token["in"_t | "out"_t | "inout"_t];
constexpr auto host_memory = node(Kind::host)["host"_t >> &starts_variables];
constexpr auto list_length_def = node(Kind::length)["["_t > -node(Kind::index)[name >> "<"_t] > expression > "]"_t];
constexpr auto member_extents_def = extents;
constexpr auto parameter_def =
    node(Kind::parameter)[token["size"_t] >> name >> -node(Kind::bound)["<="_t > operators] >> -default_value] |
    node(Kind::parameter)[direction >> "list"_t >> (host_memory | &starts_variables) >> type_node > name > list_length >
                          member_extents >> -default_value] |
    node(Kind::parameter)[-(direction >> -host_memory) >> type_node > name >> -extents >> -default_value];
constexpr auto parameters_def = list["("_t >> (")"_t | x3::expect[parameter] >> *(","_t > parameter) > ")"_t)];
constexpr auto kernel_rest_def = (identifier > cuda_parentheses) >> *(identifier > cuda_parentheses) > cuda_braces;
constexpr auto extern_kind_def = "graph"_t | "host"_t;
constexpr auto declaration_def =
    ";"_t | node(Kind::import)["import"_t > node(Kind::string)[string] > ";"_t] |
    node(Kind::cuda)["cuda"_t > code[cuda_braces]] |
    node(Kind::kernel)[-("template"_t > template_arguments) >> token["kernel"_t] > code[kernel_rest]] |
    -"static"_t >> node(Kind::constant)[("const"_t | "constexpr"_t) > cuda_expression > ";"_t] |
    node(Kind::graph)["graph"_t > name > parameters > block] |
    node(Kind::extern_function)["extern"_t > token[extern_kind] > name > parameters > ";"_t];

BOOST_SPIRIT_DEFINE(declaration, parameter, parameters, list_length, member_extents, kernel_rest, extern_kind)

#undef CGC_RULE

constexpr auto file = *recovering[x3::expect[declaration]];

}  // namespace rules

Parsed parse(std::string_view source, Goal goal) {
    const std::vector<Token> tokens = tokenize(source);
    TreeBuilder builder(source);
    auto reference = std::ref(builder);  // Named, since `with` only refers to its argument.
    const auto with_builder = x3::with<TreeBuilder>(reference);
    Cursor first = tokens.data();
    const Cursor last = &tokens.back();
    try {
        if (first != last && (last - 1)->kind == Token::Kind::unclosed_comment)
            builder.give_up((last - 1)->begin, (last - 1)->begin + 2, "this comment is never closed");
        try {
            if (goal == Goal::file) {
                x3::parse(first, last, with_builder[rules::file]);
            } else if (!x3::parse(first, last, with_builder[rules::braces | rules::expression]) || first != last) {
                builder.expected(first, first == tokens.data() ? "an expression" : "an operator", false);
            }
        } catch (const x3::expectation_failure<Cursor>& failure) {
            builder.expected(failure.where(), failure.which(), false);
        }
    } catch (const GiveUp&) {  // NOLINT(bugprone-empty-catch): the builder holds the error.
    }
    Parsed parsed = builder.finish();
    if (goal == Goal::expression && parsed.errors.empty()) {
        Node only = std::move(parsed.tree.children.front());
        parsed.tree = std::move(only);
    }
    return parsed;
}

}  // namespace cgc::syntax
