#pragma once

// Numbers, names and formulas as C. In all its text, "$" stands for the header's name and "_".
#include <spool/core/array.h>
#include <spool/core/kernels/primitives/formula.h>
#include <spool/core/scalar.h>

#include <string>
#include <vector>

namespace spool::detail::c {

/// "float", and "f32" for the names of functions.
std::string_view type_of(DType dtype);
std::string_view suffix_of(DType dtype);

std::string literal(Scalar value, DType dtype);
/// Of an element in memory.
std::string literal_at(const std::byte* element, DType dtype);
std::string converted(const std::string& value, DType from, DType to);

/// Only letters, digits and single underscores, with a letter first.
std::string identifier(std::string_view text, std::string_view otherwise);
/// A string literal that may also stand in a comment.
std::string string_literal(std::string_view text);

/// A formula of inputs of one dtype, as a value of `result`. It may add lines to those `before` it.
std::string print_formula(kernels::Formula formula, const std::vector<std::string>& inputs,
                          DType dtype, DType result, std::string& before);

/// The functions of runtime.txt that the code needs.
std::string runtime_for(std::string_view code);

std::string replaced(std::string_view text, std::string_view from, std::string_view to);

}  // namespace spool::detail::c
