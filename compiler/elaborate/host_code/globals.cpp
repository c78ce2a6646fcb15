// The program's globals: their first values, and what the graph may do with them.
#include <fmt/format.h>
#include <llvm/IR/GlobalVariable.h>

#include "compiler/elaborate/host_code/evaluator.hpp"
#include "compiler/elaborate/program.hpp"

namespace cgc::elaborate::host {
namespace {

/// Whether a value only decides a branch, as `done` does in `if (!done)`.
bool is_only_tested(const llvm::Value& value) {
    return llvm::all_of(value.users(), [](const llvm::User* user) {
        return llvm::isa<llvm::BranchInst>(user) ||
               (llvm::isa<llvm::ICmpInst, llvm::CastInst>(user) && is_only_tested(*user));
    });
}

[[noreturn]] void reject_device_memory(const kernels::Symbol& symbol, SourceRange where) {
    reject(where, fmt::format("'{}' is set up with device memory before the program starts, which a graph can't "
                              "repeat; make it a variable of the graph",
                              symbol.name));
}

void extend(std::optional<ir::Interval>& hull, ir::Interval more) {
    if (!more.empty()) hull = hull.value_or(more).hull(more);
}

std::string list_of(const std::vector<std::string>& names) {
    constexpr size_t most = 6;
    const std::string rest = names.size() > most ? fmt::format(" and {} more", names.size() - most) : "";
    return fmt::format("'{}'{}", fmt::join(llvm::ArrayRef(names).take_front(most), "', '"), rest);
}

}  // namespace

Expr Evaluator::address_of(const Symbol& symbol) {
    if (symbol.kind == Symbol::Kind::device_variable) {
        const Module& module = module_of(symbol);
        const std::optional<kernels::DeviceVariable> variable = module.unit->find_variable(symbol.name);
        if (!variable) reject(where(), fmt::format("a graph can't name the device variable '{}'", symbol.name));
        return builder_.variable_address(module.index, *variable, where());
    }
    const auto [entry, is_new] = objects_.try_emplace(&symbol, symbols_.size());
    if (is_new) symbols_.push_back(&symbol);
    space_.symbol_count = symbols_.size() - 1;
    return space_.address_of(entry->second);
}

void Evaluator::start_program(kernels::HostUnit& unit) {
    const auto [failure, is_new] = start_failures_.try_emplace(&unit);
    if (!is_new) return;
    for (const auto& symbol : unit.ordered_initialisers()) {
        try {
            const Symbol& early = symbol();
            if (early.kind == Symbol::Kind::function) {
                run_before_main(early, llvm::cast<llvm::Function>(unit.define(early).value), {});
            } else {
                object_at(space_.split(address_of(early))->object);
            }
        } catch (const Rejection& rejection) {
            if (failure->second.diagnostics.empty()) failure->second = rejection;
        }
    }
}

void Evaluator::load_global(ObjectId id) {
    const Symbol& symbol = *symbols_[id];
    const bool is_variable = symbol.kind == Symbol::Kind::variable || symbol.kind == Symbol::Kind::static_local;
    if (!is_variable)
        reject(where(), fmt::format("'{}' is a function of the host's, which only the host can call", symbol.name));
    const kernels::Definition& definition = symbol.unit->define(symbol);
    if (!definition.value) {
        reject(where(),
               fmt::format("a graph can't use '{:.100}', which has no definition that it can see{}", symbol.name,
                           symbol.declaration.file != 0 ? "; import the file that defines it" : ""));
    }
    const auto& variable = llvm::cast<llvm::GlobalVariable>(*definition.value);
    const llvm::DataLayout& layout = variable.getDataLayout();
    auto object = std::make_shared<Object>(
        Object{Object::Kind::global, layout.getTypeAllocSize(variable.getValueType()), {&symbol, 0}});
    if (object->size > largest_object)
        reject(where(), fmt::format("'{}' is larger than the limit of 2 GiB", symbol.name));
    const size_t undo_steps = builder_.checkpoint().undo_steps;
    object->contents.write(exprs_, 0, object->size, constant(*variable.getInitializer(), *symbol.unit, layout));
    if (builder_.checkpoint().undo_steps != undo_steps) reject_device_memory(symbol, where());
    space_.initial[id] = object;
    try {
        run_before_main(symbol, definition.initialiser, {{id, std::move(object)}});
    } catch (const Rejection&) {
        space_.initial.erase(id);
        throw;
    }
    if (variable.isConstant() || definition.is_const) space_.initial[id]->assigned.clear();
}

void Evaluator::run_before_main(const Symbol& owner, const llvm::Function* code, Memory made) {
    const Builder::Checkpoint checkpoint = builder_.checkpoint();
    if (code) {
        const ScopedValue is_early(is_before_main_, true);
        const ScopedValue at_start(memory, made);
        if (!call(*owner.unit, *code, {}, {&owner, 0})) throw Rejection{{stop_}};
        made = memory;
    }
    const auto has_home = [](const auto& entry) { return entry.second->home.has_value(); };
    if (builder_.checkpoint().nodes != checkpoint.nodes || std::ranges::any_of(made, has_home) ||
        builder_.checkpoint().undo_steps != checkpoint.undo_steps)
        reject_device_memory(owner, where());
    for (auto& [part, contents] : made) {
        Object& first = space_.change(made, part);
        if (!first.global) {
            first.kind = Object::Kind::global;
            first.region = 0;
            first.global = &owner;
            if (owner.declaration.file != 0) first.assigned.resize(first.size);
        }
        space_.initial[part] = contents;
    }
}

void Evaluator::move_planned_globals() {
    for (const Symbol* symbol : std::vector(plans_.globals_on_device)) {
        start_program(*symbol->unit);
        if (symbol->kind != Symbol::Kind::function) object_at(space_.split(address_of(*symbol))->object);
    }
    for (const auto& [id, object] : Memory(space_.initial)) {
        if (object->global && plans_.on_device.contains(object->site)) on_device(space_.address_of(id));
    }
}

void Evaluator::note_access(ObjectId id, uint64_t offset, uint64_t size, bool writes) {
    const Object& object = object_at(id);
    if (!object.global || is_before_main_) return;
    if (writes && object.global->linker_name.starts_with("_ZGV")) note_static_set_up(*object.global);
    if (object.assigned.empty()) return;
    if (writes) {
        std::fill_n(space_.change(memory, id).assigned.begin() + offset, size, true);
        writes_[id] = where();
        return;
    }
    for (uint64_t at = offset; at < offset + size; ++at) {
        if (object.assigned[at]) continue;
        if (const Rejection& failure = start_failures_[object.global->unit];
            !failure.diagnostics.empty() && object.global->unit->is_used_by_initialisers(*object.global))
            throw Rejection(failure);
        FirstValue& first = first_values_.try_emplace(id, std::vector<bool>(), where()).first->second;
        first.is_read.resize(object.size);
        first.is_read[at] = true;
        first.is_only_tested &= frame_ && frame_->instruction && llvm::isa<llvm::LoadInst>(frame_->instruction) &&
                                is_only_tested(*frame_->instruction);
    }
}

/// What a function's `static` is initialised with is its first value, and no assignment.
void Evaluator::note_static_set_up(const Symbol& guard) {
    const std::string name = "_Z" + guard.linker_name.substr(std::size("_ZGV") - 1);
    const auto found = llvm::find_if(objects_, [&](const auto& entry) { return entry.first->linker_name == name; });
    if (found == objects_.end() || found->first->declaration.file == 0 || !memory.contains(found->second)) return;
    const ObjectId id = found->second;
    Object& object = space_.change(memory, id);
    const auto is_late = [&](const Piece& piece) { return !exprs_.as_constant(piece.value); };
    const bool is_followed = !builder_.position.control && !object.home;
    if (std::ranges::any_of(object.contents.read(exprs_, 0, object.size), is_late) ||
        (!is_followed && !object.assigned.empty()))
        warn_of_restart(found->first->declaration, *found->first);
    if (!is_followed) return;
    object.assigned.assign(object.assigned.size(), false);
    // The heap that it leads to is part of it.
    for (std::vector<ObjectId> pending{id}; !pending.empty();) {
        const ObjectId part = pending.back();
        pending.pop_back();
        first_values_.erase(part);
        const Object& own = *(statics_as_set_up_[part] = memory[part]);
        builder_.on_roll_back([this, part] { statics_as_set_up_.erase(part); });
        for (const Piece& piece : own.contents.read(exprs_, 0, own.size)) {
            const std::optional<HostAddress> address = space_.split(piece.value);
            const Object* other = address ? space_.find(memory, address->object) : nullptr;
            if (!other || other->kind != Object::Kind::heap || other->global || other->home) continue;
            Object& owned = space_.change(memory, address->object);
            owned.global = found->first;
            owned.assigned.resize(owned.size);
            pending.push_back(address->object);
        }
    }
}

void Evaluator::warn_of_restart(SourceRange range, const Symbol& variable) {
    warn(range, fmt::format("'{}' starts again at each launch, so each runs as the first call does", variable.name));
}

void Evaluator::note_move(ObjectId id, ir::BufferId home) {
    const std::vector<bool>& assigned = object_at(id).assigned;
    if (assigned.empty()) return;
    MovedGlobal& global = moved_globals_[home] = {id};
    builder_.on_roll_back([this, home] { moved_globals_.erase(home); });
    for (size_t at = 0; at < assigned.size(); ++at) {
        if (assigned[at]) extend(global.written, ir::Interval::point(at));
    }
}

void Evaluator::note_device_access(Expr pointer, Expr bytes, bool writes) {
    const std::optional<ir::BufferOffset> place = exprs_.split(pointer);
    const auto found = place ? moved_globals_.find(place->buffer) : moved_globals_.end();
    if (found == moved_globals_.end()) return;
    MovedGlobal& global = found->second;
    const ir::Wide size = object_at(global.object).size;
    const ir::Interval reach =
        (exprs_.range(place->offset) + ir::Interval{0, exprs_.range(bytes).high - 1}).intersect({0, size - 1});
    builder_.on_roll_back([&global, before = global] { global = before; });
    if (writes) {
        extend(global.written, reach);
        for (const std::optional<ir::Interval>& read : global.read_first) {
            if (read && !read->intersect(reach).empty() && !global.overwrites_read) global.overwrites_read = where();
        }
        return;
    }
    if (!global.read_first[0] && !global.read_first[1]) global.read = where();
    extend(global.read_first[0], reach.intersect({0, global.written ? global.written->low - 1 : size}));
    if (global.written) extend(global.read_first[1], reach.intersect({global.written->high + 1, size}));
}

void Evaluator::check_globals() {
    std::set<ObjectId> changed, carried;
    space_.for_each_difference(statics_as_set_up_, memory, [&](ObjectId id, Span span, Expr, Expr) {
        if (space_.find(memory, id)->assigned.empty()) return;
        changed.insert(id);
        const auto first = first_values_.find(id);
        for (uint64_t at = span.offset; first != first_values_.end() && at < span.end(); ++at) {
            if (first->second.is_read[at]) carried.insert(id);
        }
    });
    for (const auto& [buffer, global] : moved_globals_) {
        if (!global.overwrites_read) continue;
        carried.insert(global.object);
        first_values_[global.object] = {.read = global.read, .is_only_tested = false};
        writes_[global.object] = *global.overwrites_read;
    }
    Rejection rejection;
    std::vector<std::string> read, written;
    SourceRange first_read, first_write;
    Memory watched = space_.initial;
    watched.insert(statics_as_set_up_.begin(), statics_as_set_up_.end());
    for (const auto& [id, object] : watched) {
        if (object->assigned.empty() || !space_.find(memory, id)) continue;
        const std::string& name = object->global->name;
        const bool is_local = object->global->kind == Symbol::Kind::static_local;
        const auto first = first_values_.find(id);
        const bool is_on_device = space_.find(memory, id)->home.has_value();
        const SourceRange write = writes_.contains(id) ? writes_[id] : object->global->declaration;
        if (carried.contains(id) && is_local && first->second.is_only_tested) {
            warn_of_restart(first->second.read, *object->global);
        } else if (carried.contains(id)) {
            rejection.diagnostics.push_back(
                {write,
                 fmt::format("this leaves '{}' changed for the next call, but each launch would start from its first "
                             "value; {}",
                             name, is_local ? "make it a parameter" : "assign it at the start of the graph"),
                 {{first->second.read, "its first value is read here"}}});
        } else if ((!is_local || is_on_device) &&
                   (changed.contains(id) || !object->global->unit->define(*object->global).is_const)) {
            if (first != first_values_.end() && !llvm::is_contained(read, name)) {
                if (read.empty()) first_read = first->second.read;
                read.push_back(name);
            }
            if ((changed.contains(id) || is_on_device) && !llvm::is_contained(written, name)) {
                if (written.empty()) first_write = write;
                written.push_back(name);
            }
        }
    }
    if (!read.empty()) {
        warn(first_read,
             fmt::format("the graph takes the initial value of {}, and won't see the application change it; "
                         "to choose the value, assign it in the graph",
                         list_of(read)));
    }
    if (!written.empty())
        warn(first_write,
             fmt::format("the graph changes only its own copy of {}, and not the application's", list_of(written)));
    if (!rejection.diagnostics.empty()) throw std::move(rejection);
}

}  // namespace cgc::elaborate::host
