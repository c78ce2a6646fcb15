#include "tests/random/speller.hpp"

#include <algorithm>

namespace cgc::test::random {

void Speller::spell(Expr& expr, std::vector<Use>& uses) {
    using enum Expr::Op;
    const bool compares = expr.op == same_address || expr.op == lower_address;
    if (compares) uses[expr.id].is_compared = uses[expr.value].is_compared = true;
    const bool has_many_usual_forms = compares || expr.op == fold || expr.op == select || expr.op == builtin;
    if (chance(has_many_usual_forms ? 70 : unusual_expressions_)) expr.spelling = any_spelling();
    may_read_real_grid_ |= expr.op == builtin && expr.value % 2 == 1 && expr.spelling != 0;
    // Two spellings of a constant would differ in a copy of the kernel, so it runs as written.
    may_read_real_grid_ |= expr.op == constant && (expr.spelling % 32 == 1 || expr.spelling % 32 == 2);
    if (expr.op == load && (expr.index == Index::ahead || expr.index == Index::ahead_clamped))
        uses[expr.id].is_in_loop = true;
    for (Expr& child : expr.children) spell(child, uses);
}

void Speller::spell_operand(Kernel& kernel, int id, Use use) {
    Operand& operand = kernel.operands[id];
    const Buffer& buffer = program_.buffers[operand.view.buffer];
    const auto is_here = [&](const Operand& other) { return other.view.may_share_buffer(operand.view); };
    const auto stores_here = [&](const Store& store) { return is_here(kernel.operands[store.target.id]); };
    const bool read_only = std::ranges::none_of(kernel.stores, stores_here);
    operand.spelling = any_spelling();

    if (chance(unusual_accesses_)) operand.access = chance(40) ? favourite_ : any_from(Access::helper, Access::ldg);
    if (use.is_in_loop && chance(60)) operand.access = pick({Access::reference, Access::reference, Access::walk});
    if (operand.access >= Access::copied && !read_only) operand.access = Access::reference;
    if (operand.access == Access::ldg && kernel.is_forall()) operand.access = Access::subscript;
    may_read_real_grid_ |= buffer.role == Role::static_local;
    if (buffer.role == Role::device_variable || buffer.role == Role::static_local || kernel.is_forall()) return;

    const bool is_alone = read_only || std::ranges::count_if(kernel.operands, is_here) == 1;
    if (read_only && chance(60)) operand.passing = Passing::constant;
    if (is_alone && !use.is_compared && chance(25)) operand.passing = Passing::restricted;
    if (chance(unusual_accesses_ / 3) || (operand.view.selector >= 0 && chance(30)))
        operand.passing = pick({Passing::in_struct, Passing::in_struct, Passing::nested, Passing::untyped});
    if (buffer.is_scalar) return;

    const bool is_atomic =
        std::ranges::any_of(kernel.stores, [&](const Store& store) { return store.is_atomic() && stores_here(store); });
    if (!is_class(buffer.type) && !is_atomic && !use.is_compared && operand.access != Access::ldg && chance(2))
        operand.passing = Passing::is_volatile;
    if (operand.view.selector >= 0 && chance(50)) operand.route = Route::variable;
    if (chance(operand.view.picks_row() ? 3 * hidden_pointers_ : hidden_pointers_ / 2))
        operand.route = pick({Route::integer, Route::through_memory, Route::through_memory});
    if (chance(hidden_pointers_ / 2)) operand.passing = pick({Passing::integer, Passing::integer, Passing::in_memory});
}

void Speller::spell(Statement& statement) {
    Kernel& kernel = statement.kernel;
    std::vector<Use> uses(kernel.operands.size());
    may_read_real_grid_ = false;
    spell(statement.value, uses);
    spell(kernel.staged, uses);
    for (Store& store : kernel.stores) {
        store.spelling = any_spelling();
        spell(store.value, uses);
        if (store.condition) spell(*store.condition, uses);
    }
    for (int id = 0; id < std::ssize(kernel.operands); ++id) spell_operand(kernel, id, uses[id]);

    const bool has_overloads = std::ranges::count(kernel.operands, Access::overloaded, &Operand::access) != 0;
    if (!kernel.is_forall() && chance(has_overloads ? 80 : unusual_kernels_)) kernel.namespaces = 1 + below(2);
    kernel.is_template = !kernel.is_forall() && chance(unusual_kernels_ / 2);
    if (chance(unusual_kernels_ / 2))
        kernel.wrapping = any_from(Wrapping::lambda_by_reference, Wrapping::generic_lambda);
    if (!may_read_real_grid_ && chance(late_grids_)) kernel.late_axes = pick({1, 1, 1, 2, 3, 5, 7});
    // Overloads may leave the kernel with only a plain copy, which reads the real grid too.
    if (has_overloads) kernel.late_axes = 0;
}

}  // namespace cgc::test::random
