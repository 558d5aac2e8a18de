#pragma once

#include <functional>
#include <string>
#include <vector>

#include "data/dataset/dataset.h"
#include "data/dataset/options.h"

// Images that would flatter a validation, since they or their like are trained on.

namespace frcnn {

// What is left of a file's stem without the marks of a tile or an augmented copy, as Roboflow, SAHI, DOTA's
// tools and common scripts name them. Hold-outs depend on its results, which must never change. A word such
// as "patch" may also be what the photo shows, and is a mark only with `trusts_words`.
std::string source_of(const std::string& path, bool trusts_words = true);

// The problems of `held`, a split that is kept out of training, if it shares files or sources with `train`.
// They are given as of `file`. `leaves_files_out` is asked only if files are shared.
std::vector<Problem> find_overlap(const Split& train, const Split& held, const std::string& file,
                                  const std::function<bool()>& leaves_files_out = {});

// Adds those of each split beside the dataset's `train`. They replace those that its parts had before they
// were joined.
void note_overlaps(Dataset& dataset, const std::string& file, const DataOptions& options);

// Takes the files that `val` or `test` have too out of `train`, if the hold-out's rule is `scene` and most of
// `train` remains.
void leave_out_held_files(Dataset& dataset, const DataOptions& options);

}  // namespace frcnn
