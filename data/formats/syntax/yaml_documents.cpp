#include "data/formats/syntax/yaml_documents.h"

#include <yaml-cpp/eventhandler.h>

#include <sstream>
#include <utility>

#include "common/error.h"
#include "data/files/limits.h"

namespace frcnn {
namespace {

// Holds a text to the limits before a tree is built of it.
class LimitChecker : public YAML::EventHandler {
 public:
  explicit LimitChecker(const std::string& file) : file_(file) {}

  // yaml-cpp never gets past a comma outside of brackets: it finds empty documents there without end.
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(document_start_, mark.pos) == mark.pos)
      throw YAML::ParserException(mark, "a stray character, such as a comma");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnScalar(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& /*value*/) override {}
  void OnAlias(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {
    if (++aliases_ > kMaxYamlAliases)
      throw InputError("{}: is past the limit of {} aliases", file_, kMaxYamlAliases);
  }
  void OnSequenceStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                       YAML::EmitterStyle::value /*style*/) override {
    if (++depth_ > kMaxNesting)
      throw InputError("{}: is nested past the limit of {} levels", file_, kMaxNesting);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    OnSequenceStart(mark, tag, anchor, style);
  }
  void OnSequenceEnd() override { --depth_; }
  void OnMapEnd() override { --depth_; }

 private:
  const std::string& file_;
  int document_start_ = -1;
  int aliases_ = 0;
  int depth_ = 0;
};

}  // namespace

std::vector<YAML::Node> load_yaml_documents(const std::string& text, const std::string& file) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  LimitChecker checker(file);
  while (parser.HandleNextDocument(checker)) {
  }
  std::vector<YAML::Node> documents;
  for (const YAML::Node& document : YAML::LoadAll(text)) {
    if (!document.IsNull()) documents.push_back(document);
  }
  return documents;
}

}  // namespace frcnn
