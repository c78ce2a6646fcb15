#include "compiler/kernels/import/values.hpp"

#include <clang/AST/ASTContext.h>
#include <clang/AST/DeclCXX.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/AST/ExprCXX.h>
#include <clang/AST/RecordLayout.h>
#include <fmt/format.h>

namespace cgc::kernels {
namespace {

using clang::QualType;
using format::ScalarType;

bool mentions_this(const clang::Stmt* code) {
    return code &&
           (llvm::isa<clang::CXXThisExpr, clang::UnresolvedMemberExpr, clang::CXXDependentScopeMemberExpr>(code) ||
            llvm::any_of(code->children(), mentions_this));
}

/// Whether a member's own initialiser uses other members, so that only C++ can apply braces.
bool has_dependent_defaults(const clang::CXXRecordDecl& record) {
    const clang::CXXRecordDecl* pattern = record.getTemplateInstantiationPattern();
    return llvm::any_of((pattern ? pattern : &record)->fields(),
                        [](const clang::FieldDecl* field) { return mentions_this(field->getInClassInitializer()); }) ||
           llvm::any_of(record.fields(),
                        [](const clang::FieldDecl* field) {
                            const clang::CXXRecordDecl* inner =
                                field->getType()->getBaseElementTypeUnsafe()->getAsCXXRecordDecl();
                            return inner && inner->hasDefinition() && inner->isAggregate() &&
                                   has_dependent_defaults(*inner);
                        }) ||
           llvm::any_of(record.bases(), [](const clang::CXXBaseSpecifier& base) {
               return has_dependent_defaults(*base.getType()->getAsCXXRecordDecl());
           });
}

class TypeConverter {
public:
    explicit TypeConverter(const Session& session) : session_(session), context_(session.context()) {}

    bool has_error = false;

    TypeRef convert(QualType written) {
        clang::Qualifiers ignored;
        const QualType type = context_.getUnqualifiedArrayType(written.getCanonicalType(), ignored).getCanonicalType();
        if (const auto known = converted_.find(type.getTypePtr()); known != converted_.end()) return known->second;
        TypeRef result = convert_new(type);
        return converted_[type.getTypePtr()] = result;
    }

private:
    TypeRef convert_new(QualType type) {
        if (type->isVoidType()) return void_type();
        if (type->isNullPtrType()) return pointer_to(void_type());
        if (type->isPointerType()) return convert_pointer(type->getPointeeType());
        if (const clang::ArrayType* array = context_.getAsArrayType(type)) {
            const auto* sized = dyn_cast<clang::ConstantArrayType>(array);
            return array_of(convert(array->getElementType()), sized ? sized->getZExtSize() : 0);
        }

        Type result{
            .kind = Type::Kind::record, .spelling = type.getAsString(naming_policy(session_)), .is_opaque = true};
        if (type->isFunctionType() || type->isMemberPointerType())
            result.spelling = "cgc_type<" + result.spelling + ">";
        const bool is_complete = type->isObjectType() && session_.complete(type);
        const clang::TagDecl* tag = type->getAsTagDecl();
        if (type->containsErrors() || (tag && tag->isInvalidDecl())) {
            has_error = true;
        } else if (is_complete) {
            result.size = context_.getTypeSizeInChars(type).getQuantity();
            result.alignment = context_.getTypeAlignInChars(type).getQuantity();
            result.is_trivially_copyable = is_plain_data(type);
            if (const clang::EnumDecl* enumeration = type->getAsEnumDecl()) return convert_enum(*enumeration, result);
            if (const std::optional<ScalarType> scalar = scalar_of(type, result.spelling)) {
                Type plain = *scalar_type(*scalar);
                plain.spelling = result.spelling;
                return std::make_shared<const Type>(std::move(plain));
            }
            if (const clang::CXXRecordDecl* record = type->getAsCXXRecordDecl()) {
                converted_[type.getTypePtr()] = std::make_shared<const Type>(result);  // For its own pointers.
                add_fields(*record, result);
            }
        }
        return std::make_shared<const Type>(std::move(result));
    }

    TypeRef convert_pointer(QualType pointee) {
        const clang::Qualifiers qualifiers = context_.getBaseElementType(pointee).getQualifiers();
        Type pointer = *pointer_to(convert(pointee), qualifiers.hasConst());
        if (qualifiers.hasVolatile()) pointer.spelling.insert(pointer.spelling.size() - 1, " volatile");
        return std::make_shared<const Type>(std::move(pointer));
    }

    TypeRef convert_enum(const clang::EnumDecl& enumeration, const Type& layout) {
        // Arithmetic sees an enum as the type that it is promoted to, which is `int` where Clang stores `unsigned`.
        const QualType promoted = enumeration.getPromotionType();
        const bool is_promoted = !enumeration.isFixed() && context_.getTypeSize(promoted) == layout.size * 8;
        Type result = *convert(is_promoted ? promoted : enumeration.getIntegerType());
        if (enumeration.hasNameForLinkage()) {
            result.spelling = layout.spelling;
            result.is_enum = true;
            result.is_scoped_enum = enumeration.isScoped();
        }
        return std::make_shared<const Type>(std::move(result));
    }

    std::optional<ScalarType> scalar_of(QualType type, const std::string& name) const {
        if (name == "__half") return ScalarType::f16;
        if (name == "__nv_bfloat16") return ScalarType::bf16;
        if (type->isBooleanType()) return ScalarType::boolean;
        if (type == context_.FloatTy) return ScalarType::f32;
        if (type == context_.DoubleTy) return ScalarType::f64;
        if (!type->isIntegerType()) return std::nullopt;
        const bool is_signed = type->isSignedIntegerType();
        switch (context_.getTypeSize(type)) {
            case 8: return is_signed ? ScalarType::i8 : ScalarType::u8;
            case 16: return is_signed ? ScalarType::i16 : ScalarType::u16;
            case 32: return is_signed ? ScalarType::i32 : ScalarType::u32;
            case 64: return is_signed ? ScalarType::i64 : ScalarType::u64;
            default: return std::nullopt;
        }
    }

    /// Whether copying its bytes copies it. Some libraries' types have copy constructors that do only that.
    bool is_plain_data(QualType type) const {
        const clang::CXXRecordDecl* record = context_.getBaseElementType(type)->getAsCXXRecordDecl();
        if (!record || record->isTriviallyCopyable()) return true;
        const std::string name = record->getQualifiedNameAsString();
        if (record->hasTrivialDestructor() && (record->hasTrivialCopyConstructor() || name == "__half2" ||
                                               name == "__nv_bfloat162" || name.starts_with("Eigen::"))) {
            return true;
        }
        if (record->isDynamicClass() || record->hasUserDeclaredCopyConstructor() ||
            record->hasUserDeclaredMoveConstructor() || record->hasUserDeclaredDestructor()) {
            return false;
        }
        return llvm::all_of(record->bases(), [&](const auto& base) { return is_plain_data(base.getType()); }) &&
               llvm::all_of(record->fields(), [&](const auto* field) { return is_plain_data(field->getType()); });
    }

    void add_fields(const clang::CXXRecordDecl& record, Type& result) {
        if (record.isUnion() || record.isDynamicClass()) return;
        const clang::ASTRecordLayout& layout = context_.getASTRecordLayout(&record);
        std::vector<Field> fields;
        for (const clang::CXXBaseSpecifier& base : record.bases()) {
            const TypeRef type = convert(base.getType());
            if (type->is_opaque || type->kind != Type::Kind::record) return;
            for (Field field : type->fields) {
                field.offset += layout.getBaseClassOffset(base.getType()->getAsCXXRecordDecl()).getQuantity();
                fields.push_back(std::move(field));
            }
        }
        for (const clang::FieldDecl* field : record.fields()) {
            if (field->isBitField() || field->getType()->isReferenceType()) return;
            const auto offset = static_cast<uint32_t>(layout.getFieldOffset(field->getFieldIndex()) / 8);
            TypeRef type = convert(field->getType());
            const clang::RecordDecl* inner = field->getType()->getAsRecordDecl();
            if (inner && !inner->hasNameForLinkage() && field->getIdentifier()) {
                Type named = *type;
                named.spelling = "decltype(" + result.spelling + "::" + field->getName().str() + ")";
                type = std::make_shared<const Type>(std::move(named));
            }
            fields.push_back({field->getName().str(), offset, std::move(type)});
        }

        const bool is_pair_of_halves = result.spelling == "__half2" || result.spelling == "__nv_bfloat162";
        result.is_opaque = false;
        result.is_aggregate = record.isAggregate() && !has_dependent_defaults(record);
        result.is_vector = is_pair_of_halves || (record.isAggregate() && session_.is_library(record.getLocation()) &&
                                                 !fields.empty() && fields[0].name == "x");
        result.fields = std::move(fields);
    }

    const Session& session_;
    clang::ASTContext& context_;
    std::map<const clang::Type*, TypeRef> converted_;
};

/// Appends a value's scalars in the order of its fields. False if one has no bits at compile time.
bool flatten(const clang::APValue& value, std::vector<uint64_t>& bits) {
    switch (value.getKind()) {
        case clang::APValue::Int: bits.push_back(value.getInt().extOrTrunc(64).getZExtValue()); return true;
        case clang::APValue::Float: bits.push_back(value.getFloat().bitcastToAPInt().getLimitedValue()); return true;
        case clang::APValue::LValue:
            bits.push_back(value.getLValueOffset().getQuantity());
            return !value.getLValueBase();
        case clang::APValue::Array:
            for (unsigned i = 0; i < value.getArraySize(); ++i) {
                const bool is_given = i < value.getArrayInitializedElts();
                if (!flatten(is_given ? value.getArrayInitializedElt(i) : value.getArrayFiller(), bits)) return false;
            }
            return true;
        case clang::APValue::Struct:
            for (unsigned i = 0; i < value.getStructNumBases(); ++i) {
                if (!flatten(value.getStructBase(i), bits)) return false;
            }
            for (unsigned i = 0; i < value.getStructNumFields(); ++i) {
                if (!flatten(value.getStructField(i), bits)) return false;
            }
            return true;
        default: return false;
    }
}

/// The value that a template argument of a floating or a class type has, or null.
const clang::APValue* value_of(const clang::TemplateArgument& argument) {
    if (argument.getKind() == clang::TemplateArgument::StructuralValue) return &argument.getAsStructuralValue();
    const auto* object = argument.getKind() == clang::TemplateArgument::Declaration
                             ? dyn_cast<clang::TemplateParamObjectDecl>(argument.getAsDecl())
                             : nullptr;
    return object ? &object->getValue() : nullptr;
}

std::vector<const clang::APValue*> parts_of(const clang::APValue& value) {
    std::vector<const clang::APValue*> parts;
    for (unsigned i = 0; value.isStruct() && i < value.getStructNumBases(); ++i)
        parts.push_back(&value.getStructBase(i));
    for (unsigned i = 0; value.isStruct() && i < value.getStructNumFields(); ++i)
        parts.push_back(&value.getStructField(i));
    for (unsigned i = 0; value.isArray() && i < value.getArraySize(); ++i)
        parts.push_back(i < value.getArrayInitializedElts() ? &value.getArrayInitializedElt(i)
                                                            : &value.getArrayFiller());
    return parts;
}

/// Clang prints seven digits.
bool loses_digits(const clang::APValue& value) {
    if (!value.isFloat())
        return llvm::any_of(parts_of(value), [](const clang::APValue* part) { return loses_digits(*part); });
    const double number = value.getFloat().convertToDouble();
    return !std::isfinite(number) || std::strtod(fmt::format("{:e}", number).c_str(), nullptr) != number;
}

/// An initialiser. What it can't spell is left as an error for the compiler to find.
std::string exact_text(const clang::APValue& value) {
    if (value.isFloat()) return exact_text_of(value.getFloat());
    if (value.isInt()) return llvm::toString(value.getInt(), 10);
    if (!value.isStruct() && !value.isArray()) return "cgc_this_template_argument_has_no_spelling";
    std::vector<std::string> parts;
    for (const clang::APValue* part : parts_of(value)) parts.push_back(exact_text(*part));
    return fmt::format("{{{}}}", fmt::join(parts, ", "));
}

/// Empty if Clang's own spelling will do.
std::string better_spelling(const clang::TemplateArgument& argument, const clang::PrintingPolicy& policy) {
    const auto type = [&] {
        return argument.getNonTypeTemplateArgumentType().getUnqualifiedType().getAsString(policy);
    };
    if (const clang::APValue* value = value_of(argument); value && loses_digits(*value))
        return value->isFloat() ? exact_text(*value) : type() + exact_text(*value);
    const clang::EnumDecl* enumeration =
        argument.getKind() == clang::TemplateArgument::Integral ? argument.getIntegralType()->getAsEnumDecl() : nullptr;
    if (!enumeration || llvm::any_of(enumeration->enumerators(), [&](const clang::EnumConstantDecl* named) {
            return llvm::APSInt::isSameValue(named->getInitVal(), argument.getAsIntegral());
        }))
        return "";
    return fmt::format("{}({})", type(), llvm::toString(argument.getAsIntegral(), 10));
}

bool has_opaque_part(const Type& type) {
    if (type.kind == Type::Kind::array) return has_opaque_part(*type.element);
    return type.is_opaque || llvm::any_of(type.fields, [](const Field& field) { return has_opaque_part(*field.type); });
}

}  // namespace

clang::PrintingPolicy naming_policy(const Session& session) {
    clang::PrintingPolicy policy(session.context().getLangOpts());
    policy.SuppressUnwrittenScope = true;
    policy.SuppressInlineNamespace = llvm::to_underlying(clang::PrintingPolicy::SuppressInlineNamespaceMode::All);
    policy.FullyQualifiedName = true;
    policy.PrintAsCanonical = true;
    policy.UsePreferredNames = false;
    policy.AnonymousTagLocations = false;
    return policy;
}

std::string template_arguments(const clang::FunctionDecl& function, const clang::PrintingPolicy& policy) {
    const clang::TemplateArgumentList* list = function.getTemplateSpecializationArgs();
    if (!list) return {};
    llvm::ArrayRef<clang::TemplateArgument> arguments = list->asArray();
    // Arguments after a pack can only be deduced.
    const auto pack =
        llvm::find_if(arguments, [](auto& one) { return one.getKind() == clang::TemplateArgument::Pack; });
    if (pack != arguments.end()) arguments = arguments.take_front(pack - arguments.begin() + 1);
    clang::PrintingPolicy complete = policy;
    complete.SuppressDefaultTemplateArgs = false;
    std::string text;
    llvm::raw_string_ostream stream(text);
    std::vector<clang::TemplateArgument> flat;
    for (const clang::TemplateArgument& one : arguments)
        llvm::append_range(flat,
                           one.getKind() == clang::TemplateArgument::Pack ? one.pack_elements() : llvm::ArrayRef(one));
    if (llvm::all_of(flat, [&](const auto& one) { return better_spelling(one, complete).empty(); })) {
        printTemplateArgumentList(stream, arguments, complete, function.getPrimaryTemplate()->getTemplateParameters());
        return text;
    }
    for (const clang::TemplateArgument& one : flat) {
        const std::string better = better_spelling(one, complete);
        stream << (text.empty() ? "<" : ", ") << better;
        if (better.empty()) one.print(complete, stream, true);
    }
    return text + " >";
}

bool is_printed_inexactly(const clang::TemplateArgument& argument) {
    return argument.getKind() == clang::TemplateArgument::Pack
               ? llvm::any_of(argument.pack_elements(), is_printed_inexactly)
               : value_of(argument) && loses_digits(*value_of(argument));
}

std::string exact_text_of(const llvm::APFloat& number) {
    const bool is_float = &number.getSemantics() == &llvm::APFloat::IEEEsingle();
    if (number.isFinite()) return fmt::format("{:a}{}", number.convertToDouble(), is_float ? "f" : "");
    return fmt::format("{}__builtin_{}{}({})", number.isNegative() ? "-" : "", number.isNaN() ? "nan" : "huge_val",
                       is_float ? "f" : "", number.isNaN() ? "\"\"" : "");
}

TypeRef convert_type(const Session& session, QualType type) {
    TypeConverter converter(session);
    TypeRef result = converter.convert(type);
    return converter.has_error ? nullptr : result;
}

std::optional<Constant> fold(const Session& session, const clang::Expr& expression) {
    if (expression.isValueDependent() || expression.containsErrors()) return std::nullopt;
    Constant constant{convert_type(session, expression.getType())};
    clang::Expr::EvalResult result;
    std::vector<uint64_t> bits;
    if (!constant.type || constant.type->size == 0 || has_opaque_part(*constant.type) ||
        !expression.EvaluateAsRValue(result, session.context(), true) || result.HasSideEffects ||
        result.HasUndefinedBehavior || !flatten(result.Val, bits)) {
        return std::nullopt;
    }
    for (const Leaf& leaf : leaves(*constant.type))
        constant.leaves.push_back({leaf.type, bits.at(constant.leaves.size())});
    return constant;
}

}  // namespace cgc::kernels
