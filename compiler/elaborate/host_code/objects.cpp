// Where objects come from, when they move to the device, and what becomes of globals.
#include <fmt/format.h>
#include <llvm/IR/GlobalVariable.h>
#include <llvm/IR/Module.h>

#include "compiler/elaborate/host_code/evaluator.hpp"
#include "compiler/elaborate/program.hpp"

namespace cgc::elaborate::host {
namespace {

/// As `cudaMalloc` promises.
constexpr uint32_t allocation_alignment = 256;

/// Whether a value only decides a branch, as `done` does in `if (!done)`.
bool is_only_tested(const llvm::Value& value) {
    return llvm::all_of(value.users(), [](const llvm::User* user) {
        return llvm::isa<llvm::BranchInst>(user) ||
               (llvm::isa<llvm::ICmpInst, llvm::CastInst>(user) && is_only_tested(*user));
    });
}

std::string list_of(const std::vector<std::string>& names) {
    constexpr size_t most = 6;
    const std::string rest = names.size() > most ? fmt::format(" and {} more", names.size() - most) : "";
    return fmt::format("'{}'{}", fmt::join(llvm::ArrayRef(names).take_front(most), "', '"), rest);
}

}  // namespace

const kernels::ArrayHint& Evaluator::hint() {
    static const kernels::ArrayHint none;
    const Frame* frame = frame_;
    while (frame && !frame->is_users && frame->caller) frame = frame->caller;
    return frame && frame->instruction ? frame->unit.hint(*frame->instruction) : none;
}

Expr Evaluator::allocate_on_device(Expr bytes, const kernels::ArrayHint& hint) {
    space_.check_known(bytes);
    builder_.need(bytes, Known::launch, where(), "the size of an allocation");
    // Signed, so that `(n - 2) * sizeof(float)` has a bound.
    bytes = count_of(bytes, ScalarType::u8);
    const std::string name = hint.name.empty() ? "allocation" : hint.name;
    builder_.require(exprs_.binary(Op::less_equal, exprs_.integer(0), bytes), where(),
                     [] { return "this size is negative"; });
    const uint64_t most = builder_.bound_on_bytes({bytes}, 1, name, where());
    const uint32_t element = hint.word ? size_of(*hint.word) : std::min(4U, exprs_.known_multiple(bytes));
    return exprs_.address(builder_.add_buffer({.name = name,
                                               .bytes = most,
                                               .element_size = element,
                                               .alignment = allocation_alignment,
                                               .home = builder_.position.loop_region,
                                               .declaration = where()},
                                              bytes));
}

Expr Evaluator::allocate(Object::Kind kind, Expr bytes, Site site) {
    if (next_on_stack_ == first_heap_object || next_on_heap_ == last_object)
        throw LimitReached{{where(), "the host code makes more objects than the limit of 15 million"}};
    const ObjectId id = kind == Object::Kind::stack ? next_on_stack_++ : next_on_heap_++;
    const std::optional<int64_t> size = exprs_.as_integer(bytes);
    auto object = std::make_shared<Object>(
        Object{kind, static_cast<uint64_t>(size.value_or(0)), site, builder_.position.region->id});
    if (kind == Object::Kind::device_allocation || !size || object->size > largest_object ||
        plans_.on_device.contains(site))
        object->home = allocate_on_device(bytes, hint());
    memory[id] = object;
    if (!object->home) return space_.address_of(id);
    device_allocations_[exprs_[*object->home].index] = id;
    return *object->home;
}

void Evaluator::release(Expr pointer) {
    if (const std::optional<std::array<Expr, 3>> choice = space_.split_choice(pointer)) {
        // Either may still be in use, unless the other is null.
        for (const int side : {1, 2}) {
            if (exprs_.as_integer((*choice)[3 - side]) == 0) release((*choice)[side]);
        }
    } else if (const std::optional<HostAddress> address = space_.split(pointer)) {
        if (address->object >= first_heap_object) memory.erase(address->object);
    } else if (const std::optional<ir::BufferOffset> place = exprs_.split(pointer)) {
        if (builder_.buffer_of(pointer)->kind == ir::BufferKind::argument)
            warn(where(), fmt::format("this frees '{}', which is the caller's, so it is left out",
                                      builder_.buffer_of(pointer)->name));
        const auto found = device_allocations_.find(place->buffer);
        if (found != device_allocations_.end() && builder_.buffer_of(pointer)->kind == ir::BufferKind::temporary)
            memory.erase(found->second);
    }
}

Expr Evaluator::address_of(const Symbol& symbol) {
    if (symbol.kind == Symbol::Kind::device_variable) {
        const Module& module = writer_.module();
        const std::optional<kernels::DeviceVariable> variable = module.unit->find_variable(symbol.name);
        if (!variable) reject(where(), fmt::format("a graph can't name the device variable '{}'", symbol.name));
        return builder_.variable_address(module.index, *variable, where());
    }
    const auto [entry, is_new] = objects_.try_emplace(&symbol, symbols_.size());
    if (is_new) symbols_.push_back(&symbol);
    return space_.address_of(entry->second);
}

const Object& Evaluator::object_at(ObjectId id) {
    if (id != edge_object && id < symbols_.size() && !space_.initial.contains(id)) load_global(id);
    if (const Object* object = space_.find(memory, id)) return *object;
    reject(where(),
           "this uses memory that is gone: it was freed, or was a variable of a function that has returned. "
           "Host code may keep a pointer to a graph's array, but not to its variable");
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
    const Builder::Checkpoint checkpoint = builder_.checkpoint();
    object->contents.write(exprs_, 0, object->size, constant(*variable.getInitializer(), *symbol.unit, layout));
    Memory made{{id, object}};
    space_.initial[id] = object;

    if (definition.initialiser) {
        // It ran before anything that the graph has done.
        const ScopedValue at_start(memory, made);
        try {
            if (!call(*symbol.unit, *definition.initialiser, {}, {&symbol, 0})) throw Rejection{{stop_}};
        } catch (const Rejection&) {
            space_.initial.erase(id);
            throw;
        }
        made = memory;
    }
    const auto has_home = [](const auto& entry) { return entry.second->home.has_value(); };
    if (builder_.checkpoint().nodes != checkpoint.nodes || std::ranges::any_of(made, has_home) ||
        builder_.checkpoint().undo_steps != checkpoint.undo_steps) {
        space_.initial.erase(id);
        reject(where(), fmt::format("'{}' is set up with device memory before the program starts, which a graph can't "
                                    "repeat; make it a variable of the graph",
                                    symbol.name));
    }
    for (auto& [part, contents] : made) {
        if (part != id && space_.initial.contains(part)) continue;
        Object& first = space_.change(made, part);
        first.kind = Object::Kind::global;
        first.region = 0;
        if (symbol.declaration.file != 0 && !variable.isConstant() && !definition.is_const) {
            first.global = &symbol;
            first.assigned.resize(first.size);
        }
        space_.initial[part] = contents;
    }
}

Expr Evaluator::on_device(Expr pointer) {
    if (!space_.points_into(memory, pointer)) return pointer;
    if (const std::optional<std::array<Expr, 3>> choice = space_.split_choice(pointer)) {
        const Expr if_true = on_device((*choice)[1]);
        return stable(builder_.choose((*choice)[0], if_true, on_device((*choice)[2])));
    }
    const std::optional<HostAddress> address = space_.split(pointer);
    if (!address) reject(where(), "a graph can't tell which host object this pointer leads to");
    const Object& found = object_at(address->object);
    if (found.home) return exprs_.offset(*found.home, address->offset);

    if (found.region != builder_.position.region->id) {
        if (!plans_.on_device.insert(found.site).second)
            reject(where(),
                   "a graph can't move this host memory to the device under a condition or in a device loop; "
                   "make it an array of the graph");
        if (address->object < symbols_.size()) plans_.globals_on_device.push_back(symbols_[address->object]);
        throw Retry{};
    }
    const uint64_t size = found.size;
    const Bytes bytes = found.contents.read(exprs_, 0, size);
    if (std::ranges::any_of(bytes, [&](const Piece& piece) { return space_.points_into(memory, piece.value); }))
        reject(where(), "the device needs this host memory, but it holds pointers to other host memory");
    const bool is_global = found.kind == Object::Kind::global;
    kernels::ArrayHint names = hint();
    names.name = address->object < symbols_.size() ? symbols_[address->object]->name : "host memory";
    const Expr home = allocate_on_device(exprs_.integer(size), names);
    if (!bytes.empty() || found.is_cleared || is_global)
        upload(home, size, bytes, word_for({home}, {exprs_.integer(size)}));
    note_access(address->object, 0, size, false);
    space_.change(memory, address->object).home = home;
    return exprs_.offset(home, address->offset);
}

void Evaluator::move_planned_globals() {
    for (const Symbol* symbol : std::vector(plans_.globals_on_device)) on_device(address_of(*symbol));
}

void Evaluator::note_access(ObjectId id, uint64_t offset, uint64_t size, bool writes) {
    const Object& object = object_at(id);
    if (!object.global) return;
    if (writes) {
        std::fill_n(space_.change(memory, id).assigned.begin() + offset, size, true);
        writes_[id] = where();
        return;
    }
    for (uint64_t at = offset; at < offset + size; ++at) {
        if (object.assigned[at]) continue;
        FirstValue& first = first_values_.try_emplace(id, std::vector<bool>(), where()).first->second;
        first.is_read.resize(object.size);
        first.is_read[at] = true;
        first.is_only_tested &= frame_ && frame_->instruction && llvm::isa<llvm::LoadInst>(frame_->instruction) &&
                                is_only_tested(*frame_->instruction);
    }
}

void Evaluator::check_globals() {
    std::set<ObjectId> changed, carried;
    space_.for_each_difference({}, memory, [&](ObjectId id, Span span, Expr, Expr) {
        if (!space_.find(memory, id)->global) return;
        changed.insert(id);
        const auto first = first_values_.find(id);
        for (uint64_t at = span.offset; first != first_values_.end() && at < span.end(); ++at) {
            if (first->second.is_read[at]) carried.insert(id);
        }
    });
    Rejection rejection;
    std::vector<std::string> read, written;
    SourceRange first_read, first_write;
    for (const auto& [id, object] : space_.initial) {
        if (!object->global) continue;
        const std::string& name = object->global->name;
        const bool is_local = object->global->kind == Symbol::Kind::static_local;
        const auto first = first_values_.find(id);
        const bool is_on_device = space_.find(memory, id)->home.has_value();
        const SourceRange write = writes_.contains(id) ? writes_[id] : object->global->declaration;
        if (carried.contains(id) && is_local && first->second.is_only_tested) {
            warn(first->second.read,
                 fmt::format("'{}' starts again at each launch, so each runs as the first call does", name));
        } else if (carried.contains(id)) {
            rejection.diagnostics.push_back(
                {write,
                 fmt::format("this leaves '{}' changed for the next call, but each launch would start from its first "
                             "value; {}",
                             name, is_local ? "make it a parameter" : "assign it at the start of the graph"),
                 {{first->second.read, "its first value is read here"}}});
        } else if (!is_local || is_on_device) {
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
