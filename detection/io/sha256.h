#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace frcnn {

class Sha256 {
 public:
  Sha256();

  Sha256& add(std::string_view bytes);
  std::string hex();  // 64 digits in lower case; nothing can be added afterwards

 private:
  std::shared_ptr<evp_md_ctx_st> context_;
};

}  // namespace frcnn
