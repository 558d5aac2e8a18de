#include "detection/io/download.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <memory>
#include <thread>
#include <utility>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "common/url.h"
#include "detection/io/sha256.h"

namespace frcnn {
namespace {

constexpr uint64_t kMaxBytes = uint64_t{4} << 30;
constexpr long kTimeoutSeconds = 60;  // for a connection, and for a transfer that has stalled
constexpr int kBarColumns = 30;

constexpr int kMostStalledTries = 5;  // in a row
constexpr int kMostTries = 100;
constexpr int64_t kLongestWaitSeconds = 300;  // the window of the hub's rate limits

// The hub names a file's SHA-256 as its tag. A storage server's tags look alike, and are something else.
std::string sha256_in(std::map<std::string, std::string>& headers) {
  const bool is_the_hubs = headers.contains("x-repo-commit");
  std::string tag =
      headers.contains("x-linked-etag") ? headers["x-linked-etag"] : (is_the_hubs ? headers["etag"] : "");
  if (tag.starts_with("W/")) tag.erase(0, 2);
  std::erase(tag, '"');
  tag = lower_case(tag);
  return tag.size() == 64 && tag.find_first_not_of("0123456789abcdef") == std::string::npos ? tag : "";
}

// One file, over as many requests as it takes.
class Transfer {
 public:
  explicit Transfer(fs::path path) : path_(std::move(path)), file_(std::make_unique<AtomicFile>(path_)) {}

  // Asks for what is still missing.
  CURLcode request(CURL* curl) {
    curl_ = curl;
    offset_ = received_;
    has_body_ = false;
    curl_easy_setopt(curl, CURLOPT_RANGE, offset_ > 0 ? fmt::format("{}-", offset_).c_str() : nullptr);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Transfer::pass_to<&Transfer::take_header>);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::pass_to<&Transfer::take_body>);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &Transfer::show_progress);
    for (const CURLoption data : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_XFERINFODATA})
      curl_easy_setopt(curl, data, this);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    const CURLcode result = curl_easy_perform(curl);
    set_status_line("");
    if (failure_) std::rethrow_exception(failure_);
    return result;
  }

  void start_again() {
    file_ = std::make_unique<AtomicFile>(path_);
    digest_ = Sha256();
    received_ = offset_ = 0;
  }

  void commit(const std::string& url) {
    const std::string got = digest_.hex();
    if (!expected_sha256_.empty() && got != expected_sha256_) {
      throw RunError("what {} sent has the SHA-256 digest {}, where the server promised {}; try again", url,
                     got, expected_sha256_);
    }
    file_->commit();
  }

  uint64_t received() const { return received_; }

  // As Retry-After or the hub's RateLimit says; 0 if neither does.
  int64_t retry_after_seconds() {
    curl_off_t seconds = 0;
    curl_easy_getinfo(curl_, CURLINFO_RETRY_AFTER, &seconds);
    const std::vector<std::string> limit = split(headers_["ratelimit"], ';');
    for (const std::string& part : limit) {
      if (part.starts_with("t=") && std::ranges::count(limit, "r=0") > 0)
        seconds = parse_integer(part.substr(2)).value_or(0);
    }
    return seconds;
  }

 private:
  // An exception must not cross libcurl.
  template <bool (Transfer::*kTake)(std::string_view)>
  static size_t pass_to(char* bytes, size_t /*one*/, size_t count, void* context) {
    auto& transfer = *static_cast<Transfer*>(context);
    try {
      return (transfer.*kTake)({bytes, count}) ? count : 0;
    } catch (...) {
      transfer.failure_ = std::current_exception();
      return 0;
    }
  }

  bool take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) headers_.clear();
    if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      headers_[lower_case(line.substr(0, colon))] = trim(line.substr(colon + 1));
    } else if (trim(line).empty() && !sha256_in(headers_).empty()) {
      expected_sha256_ = sha256_in(headers_);
    }
    return true;
  }

  bool take_body(std::string_view bytes) {
    if (!std::exchange(has_body_, true) && !begin_body()) return false;
    received_ += bytes.size();
    if (received_ > kMaxBytes) throw InputError("the file is over the limit of {} bytes", kMaxBytes);
    file_->write(bytes);
    digest_.add(bytes);
    return true;
  }

  // False for a part that does not continue what has arrived, or is of a file that has changed since.
  bool begin_body() {
    constexpr long kPartialContent = 206;
    long status = 0;
    curl_easy_getinfo(curl_, CURLINFO_RESPONSE_CODE, &status);
    const bool is_same_file = std::exchange(etag_, headers_["etag"]) == headers_["etag"] || offset_ == 0;
    const bool continues =
        is_same_file && headers_["content-range"].starts_with(fmt::format("bytes {}-", offset_));
    if (status != kPartialContent || !continues) start_again();
    return status != kPartialContent || continues;
  }

  static int show_progress(void* context, curl_off_t asked, curl_off_t got, curl_off_t /*to_send*/,
                           curl_off_t /*sent*/) {
    auto& transfer = *static_cast<Transfer*>(context);
    const uint64_t done = transfer.offset_ + got;
    const uint64_t total = transfer.offset_ + asked;
    if (asked <= 0 || std::exchange(transfer.megabytes_shown_, done / 1'000'000) == done / 1'000'000)
      return 0;
    const std::string bar(std::min(done, total) * kBarColumns / total, '=');
    set_status_line(
        fmt::format("[{:<{}}] {} of {} MB", bar, kBarColumns, done / 1'000'000, total / 1'000'000));
    return 0;
  }

  fs::path path_;
  std::unique_ptr<AtomicFile> file_;
  Sha256 digest_;
  uint64_t received_ = 0;
  std::string expected_sha256_;  // if the server gives one
  std::string etag_;             // of the file that the bytes so far are of

  CURL* curl_ = nullptr;
  uint64_t offset_ = 0;                         // where this request's body begins
  std::map<std::string, std::string> headers_;  // of the latest response
  bool has_body_ = false;
  uint64_t megabytes_shown_ = 0;
  std::exception_ptr failure_;
};

bool is_worth_retrying(long status) {
  return status == 408 || status == 416 || status == 429 || status >= 500;
}

// Such a server is there, but has dropped the connection.
bool is_connection_reset(CURLcode result) {
  return result == CURLE_GOT_NOTHING || result == CURLE_RECV_ERROR || result == CURLE_SEND_ERROR;
}

void set_options(CURL* curl, const std::string& token) {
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
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kTimeoutSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kTimeoutSeconds);
}

// libcurl quotes a proxy's address that it cannot use, password and all.
std::string cause_of(CURLcode result, const std::string& reason) {
  if (reason.find("proxy") != std::string::npos && reason.find('\'') != std::string::npos)
    return "the address of the proxy is not supported; check http_proxy, https_proxy and all_proxy";
  return reason.empty() ? curl_easy_strerror(result) : reason;
}

// Returns 0, or the HTTP status with which the server refuses.
long try_download(const std::string& url, const std::string& token, const fs::path& path) {
  Transfer transfer(path);
  std::array<char, CURL_ERROR_SIZE> reason{};
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* const curl = handle.get();
  if (curl == nullptr) throw RunError("libcurl cannot start");
  set_options(curl, token);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());

  const std::string shown = public_url(url);
  uint64_t furthest = 0;
  for (int tries = 1, stalled = 0;; ++tries) {
    const CURLcode result = transfer.request(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    if (result == CURLE_OK && status < 400) {
      transfer.commit(shown);
      return 0;
    }
    if (status >= 400 && !is_worth_retrying(status)) return status;
    const std::string cause = cause_of(result, reason.data());
    if (status == 0 && tries == 1 && !is_connection_reset(result))
      throw InputError("{} cannot be reached: {}", shown, cause);
    if (status == 416) transfer.start_again();
    const std::string failure = status >= 400 ? fmt::format("{} answers with HTTP {}", shown, status)
                                              : fmt::format("the download of {} broke off: {}", shown, cause);
    stalled = transfer.received() > furthest ? 0 : stalled + 1;
    furthest = std::max(furthest, transfer.received());
    const int64_t asked = transfer.retry_after_seconds();
    if (stalled == kMostStalledTries || tries == kMostTries || asked > kLongestWaitSeconds)
      throw RunError("{}; try again later", failure);
    const double seconds = asked > 0 ? static_cast<double>(asked) : 0.25 * (1 << stalled);
    log_info("{}; trying again in {:g} s", failure, seconds);
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  }
}

}  // namespace

std::string escape_for_url(const std::string& text) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(curl_easy_escape(nullptr, text.c_str(), 0),
                                                            curl_free);
  return escaped.get();
}

void download(const std::string& url, const std::string& token, const fs::path& path) {
  constexpr long kUnauthorized = 401, kForbidden = 403;
  const std::string shown = public_url(url);
  log_info("Downloading {}", shown);
  const long refusal = try_download(url, token, path);
  if (refusal == 0) return;
  if (token.empty() || (refusal != kUnauthorized && refusal != kForbidden))
    throw InputError("{} answers with HTTP {}", shown, refusal);
  log_info("The token is refused with HTTP {}; trying without it", refusal);
  if (const long again = try_download(url, "", path); again != 0)
    throw InputError("{} answers with HTTP {} to the token, and with HTTP {} without it", shown, refusal,
                     again);
}

}  // namespace frcnn
