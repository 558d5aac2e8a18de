#include "detection/io/download.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "common/error.h"
#include "common/log.h"

namespace frcnn {
namespace {

constexpr uint64_t kMaxBytes = uint64_t{4} << 30;
constexpr long kPatienceSeconds = 60;  // for a connection, and for a transfer that has stalled
constexpr int kBarColumns = 30;

struct Transfer {
  AtomicFile file;
  uint64_t received = 0;
  std::exception_ptr failure;  // An exception must not cross libcurl.
};

size_t receive(char* bytes, size_t /*one*/, size_t count, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    transfer.received += count;
    if (transfer.received > kMaxBytes) throw InputError("the file is over the limit of {} bytes", kMaxBytes);
    transfer.file.write({bytes, count});
    return count;
  } catch (...) {
    transfer.failure = std::current_exception();
    return 0;
  }
}

int show_progress(void* context, curl_off_t total, curl_off_t done, curl_off_t /*to_send*/,
                  curl_off_t /*sent*/) {
  auto& megabytes_shown = *static_cast<curl_off_t*>(context);
  const curl_off_t megabytes = done / 1'000'000;
  if (total <= 0 || megabytes == megabytes_shown) return 0;
  megabytes_shown = megabytes;
  const std::string bar(std::min(done, total) * kBarColumns / total, '=');
  set_status_line(fmt::format("[{:<{}}] {} of {} MB", bar, kBarColumns, megabytes, total / 1'000'000));
  return 0;
}

void set_access(CURL* curl, const std::string& token) {
#if LIBCURL_VERSION_NUM >= 0x075500
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
#else
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS, static_cast<long>(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "frcnn");
  if (!token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token.c_str());
  }
  const std::string bundle = first_variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  if (!bundle.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle.c_str());
  const std::string folder = first_variable({"SSL_CERT_DIR"});
  if (!folder.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, folder.c_str());
}

void set_limits(CURL* curl) {
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
}

}  // namespace

std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

void download(const std::string& url, const std::string& token, const fs::path& path) {
  Transfer transfer{AtomicFile(path)};
  curl_off_t megabytes_shown = 0;
  std::array<char, CURL_ERROR_SIZE> reason{};
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* const curl = handle.get();
  if (curl == nullptr) throw RunError("libcurl cannot start");
  set_access(curl, token);
  set_limits(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, show_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &megabytes_shown);

  const CURLcode result = curl_easy_perform(curl);
  set_status_line("");
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (status >= 500 || status == 429) throw RunError("{} answers with HTTP {}; try again later", url, status);
  if (status >= 400) throw InputError("{} answers with HTTP {}", url, status);
  if (result != CURLE_OK) {
    const char* cause = reason.front() != '\0' ? reason.data() : curl_easy_strerror(result);
    if (status == 0) throw InputError("{} cannot be reached: {}", url, cause);
    throw RunError("the download of {} broke off: {}; try again", url, cause);
  }
  transfer.file.commit();
}

}  // namespace frcnn
