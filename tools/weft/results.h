// How the commands write what models give.

#pragma once

#include <vector>

#include <weft/models/labels.h>
#include <weft/tensor.h>

#include "bulk.h"

/// A line of a score and a text.
std::string scored_line(double score, std::string_view text);

Result labels_result(const std::vector<weft::models::Prediction>& predictions);

/// A JSON array for each row. Values that are not finite are an error.
std::vector<Result> embedding_results(const weft::Tensor& rows);
