#include <cgc/error.hpp>
#include <type_traits>

#include "image_generated.h"
#include "runtime/format/envelope.hpp"
#include "runtime/format/image.hpp"
#include "runtime/format/texture.hpp"
#include "runtime/format/validate.hpp"

namespace cgc::format {
namespace {

using flatbuffers::Offset;

// Children are written in statements of their own: the order of a call's arguments is the compiler's choice, and
// would change the bytes.
class Writer {
    static uint32_t put(uint32_t number) { return number; }
    static uint8_t put(std::byte byte) { return static_cast<uint8_t>(byte); }
    static stored::Field put(const Argument::Field& field) { return {field.offset, field.value}; }
    static stored::Effect put(const Effect& e) { return {e.begin, e.end, e.buffer, e.writes}; }
    static stored::Dependency put(const Dependency& edge) { return {edge.node, edge.programmatic}; }
    static stored::Expression put(const Expression& e) {
        const auto& [first, second, third] = e.operands;
        return {e.immediate, e.index, first, second, third, static_cast<uint8_t>(e.op), static_cast<uint8_t>(e.type)};
    }
    Offset<flatbuffers::String> put(const std::string& text) { return out_.CreateString(text); }

    template <class Stored>
    auto put_vector(const std::vector<Stored>& items) {
        if constexpr (std::is_arithmetic_v<Stored> || requires { items[0].IsNull(); }) {
            return out_.CreateVector(items);
        } else {
            return out_.CreateVectorOfStructs(items);
        }
    }

    template <class T>
    auto put(const std::vector<T>& items) {
        std::vector<decltype(put(items[0]))> stored;
        stored.reserve(items.size());
        for (const T& item : items) stored.push_back(put(item));
        return stored.empty() ? decltype(put_vector(stored))() : put_vector(stored);
    }

    Offset<stored::Parameter> put(const Parameter& p) {
        const auto name = put(p.name);
        const auto type_name = put(p.type.name);
        const auto extents = put(p.extents);
        const auto value = put(p.value);
        flatbuffers::Optional<uint8_t> scalar;
        if (p.type.scalar) scalar = static_cast<uint8_t>(*p.type.scalar);
        return stored::CreateParameter(out_, name, static_cast<uint8_t>(p.kind), type_name, p.type.size,
                                       p.type.alignment, scalar, p.type.lanes, p.host, extents, value, p.bound);
    }

    Offset<stored::Extern> put(const Extern& declared) {
        const auto name = put(declared.name);
        return stored::CreateExtern(out_, name, declared.host, put(declared.parameters));
    }

    Offset<stored::Buffer> put(const Buffer& b) {
        return stored::CreateBuffer(out_, put(b.name), static_cast<uint8_t>(b.kind), b.index, b.offset, b.bytes,
                                    b.element_size);
    }

    Offset<stored::Module> put(const Module& module) {
        const auto source = put(module.source);
        return stored::CreateModule(out_, source, put(module.code));
    }

    Offset<stored::Symbol> put(const Symbol& symbol) {
        const auto expression = put(symbol.expression);
        return stored::CreateSymbol(out_, symbol.module, expression, put(symbol.name));
    }

    Offset<stored::Argument> put(const Argument& argument) {
        return stored::CreateArgument(out_, argument.size, put(argument.fields));
    }

    Offset<stored::Requirement> put(const Requirement& requirement) {
        return stored::CreateRequirement(out_, requirement.condition, put(requirement.message));
    }

    Offset<stored::Node> put(const Node& n) {
        const auto name = put(n.name);
        const auto lines = put(n.lines);
        const auto dependencies = put(n.dependencies);
        const auto effects = put(n.effects);
        const auto arguments = put(n.arguments);
        std::vector<Offset<stored::Body>> bodies;
        bodies.reserve(n.bodies.size());
        for (const auto& body : n.bodies) bodies.push_back(stored::CreateBody(out_, put(body)));
        const stored::Triple grid(n.grid[0], n.grid[1], n.grid[2]), block(n.block[0], n.block[1], n.block[2]);
        return stored::CreateNode(out_, static_cast<uint8_t>(n.kind), name, lines, dependencies, effects, n.index,
                                  arguments, &grid, &block, n.shared_bytes, n.cluster_blocks, n.cooperative,
                                  n.fit_to_device, n.destination, n.source, n.count, put_vector(bodies));
    }

    Offset<stored::Variant> put(const Variant& v) {
        const auto modules = put(v.modules);
        const auto kernels = put(v.kernels);
        const auto variables = put(v.variables);
        const auto expressions = put(v.expressions);
        const auto buffers = put(v.buffers);
        const auto requirements = put(v.requirements);
        const auto nodes = put(v.nodes);
        return stored::CreateVariant(out_, v.architecture, v.architecture_specific, v.is_ptx, modules, kernels,
                                     variables, expressions, buffers, requirements, nodes, v.condition_count,
                                     v.temporary_bytes, v.state_bytes, v.host_bytes, v.family_specific);
    }

    flatbuffers::FlatBufferBuilder out_;

public:
    std::string finish(const Image& image) {
        const auto name = put(image.name);
        const auto parameters = put(image.parameters);
        const auto extents = put(image.extents);
        const auto externs = put(image.externs);
        const auto variants = put(image.variants);
        stored::FinishImageBuffer(out_, stored::CreateImage(out_, name, image.alignment, image.fmad, image.fast_math,
                                                            parameters, extents, externs, variants));
        return seal({reinterpret_cast<const char*>(out_.GetBufferPointer()), out_.GetSize()},
                    has_textures(image) ? 2 : 1);
    }
};

class Reader {
    /// FlatBuffers lets many tables share one vector, which would make a small file cost any amount of memory.
    void spend(size_t bytes) {
        if (bytes > unread_) throw Error(Error::Kind::program, origin_ + " is damaged: its parts overlap");
        unread_ -= bytes;
    }

    static uint32_t get(uint32_t number) { return number; }
    static std::byte get(uint8_t byte) { return std::byte{byte}; }
    static std::array<uint32_t, 3> get(const stored::Triple* t) { return {t->x(), t->y(), t->z()}; }
    static Argument::Field get(const stored::Field* field) { return {field->offset(), field->value()}; }
    static Effect get(const stored::Effect* e) { return {e->buffer(), e->begin(), e->end(), e->writes() != 0}; }
    static Dependency get(const stored::Dependency* edge) { return {edge->node(), edge->programmatic() != 0}; }
    static Expression get(const stored::Expression* e) {
        return {Op{e->op()}, ScalarType{e->type()}, e->index(), e->immediate(), {e->first(), e->second(), e->third()}};
    }
    std::string get(const flatbuffers::String* text) {
        spend(text->size());
        return text->str();
    }

    template <class Stored>
    auto get(const flatbuffers::Vector<Stored>* stored) {
        using Element = std::remove_pointer_t<Stored>;
        std::vector<decltype(get(stored->Get(0)))> items;
        if (!stored) return items;
        // The verifier checks the alignment of a vector's length, but not of its elements.
        if (reinterpret_cast<uintptr_t>(stored->Data()) % alignof(Element) != 0) {
            throw Error(Error::Kind::program, origin_ + " is damaged: a list is misaligned");
        }
        spend(stored->size() * sizeof(Element));
        items.reserve(stored->size());
        for (uint32_t i = 0; i < stored->size(); ++i) items.push_back(get(stored->Get(i)));
        return items;
    }

    Parameter get(const stored::Parameter* p) {
        ElementType type{get(p->type_name()), p->size(), p->alignment(), {}, p->lanes()};
        if (p->scalar()) type.scalar = ScalarType{*p->scalar()};
        return {get(p->name()),    ParameterKind{p->kind()}, type,      p->host(),
                get(p->extents()), get(p->value()),          p->bound()};
    }
    Extern get(const stored::Extern* e) { return {get(e->name()), e->host(), get(e->parameters())}; }
    Buffer get(const stored::Buffer* b) {
        return {get(b->name()), BufferKind{b->kind()}, b->index(), b->offset(), b->bytes(), b->element_size()};
    }
    Module get(const stored::Module* module) { return {get(module->source()), get(module->code())}; }
    Symbol get(const stored::Symbol* s) { return {s->module_index(), get(s->expression()), get(s->name())}; }
    Argument get(const stored::Argument* argument) { return {argument->size(), get(argument->fields())}; }
    Requirement get(const stored::Requirement* r) { return {r->condition(), get(r->message())}; }
    std::vector<Node> get(const stored::Body* body) { return get(body->nodes()); }

    Node get(const stored::Node* n) {
        return {.kind = NodeKind{n->kind()},
                .name = get(n->name()),
                .lines = get(n->lines()),
                .dependencies = get(n->dependencies()),
                .effects = get(n->effects()),
                .index = n->index(),
                .arguments = get(n->arguments()),
                .grid = get(n->grid()),
                .block = get(n->block()),
                .shared_bytes = n->shared_bytes(),
                .cluster_blocks = n->cluster_blocks(),
                .cooperative = n->cooperative(),
                .fit_to_device = n->fit_to_device(),
                .destination = n->destination(),
                .source = n->source(),
                .count = n->count(),
                .bodies = get(n->bodies())};
    }

    Variant get(const stored::Variant* v) {
        return {.architecture = v->architecture(),
                .architecture_specific = v->architecture_specific(),
                .family_specific = v->family_specific(),
                .is_ptx = v->is_ptx(),
                .modules = get(v->modules()),
                .kernels = get(v->kernels()),
                .variables = get(v->variables()),
                .expressions = get(v->expressions()),
                .buffers = get(v->buffers()),
                .requirements = get(v->requirements()),
                .nodes = get(v->nodes()),
                .condition_count = v->condition_count(),
                .temporary_bytes = v->temporary_bytes(),
                .state_bytes = v->state_bytes(),
                .host_bytes = v->host_bytes()};
    }

    size_t unread_;
    const std::string& origin_;

public:
    Reader(size_t bytes, const std::string& origin) : unread_(bytes), origin_(origin) {}

    Image image(const stored::Image* i) {
        return {get(i->name()),       i->alignment(),    i->fmad(),         i->fast_math(),
                get(i->parameters()), get(i->extents()), get(i->externs()), get(i->variants())};
    }
};

}  // namespace

std::string serialize(const Image& image) { return Writer().finish(image); }

Image deserialize(std::span<const std::byte> bytes, const std::string& origin) {
    const std::string body(unseal(bytes, origin));  // A copy is aligned.
    const auto verified = [&] {
        // A level of nesting is a node and a body. A table takes at least four bytes.
        flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(body.data()), body.size(),
                                       2 * deepest_nesting + 8, body.size() / 4);
        return stored::VerifyImageBuffer(verifier);
    };
    if (body.size() >= FLATBUFFERS_MAX_BUFFER_SIZE || !verified()) {
        throw Error(Error::Kind::program, origin + " is damaged: its structure is invalid");
    }
    Image image = Reader(body.size(), origin).image(stored::GetImage(body.data()));
    validate(image, origin);
    return image;
}

}  // namespace cgc::format
