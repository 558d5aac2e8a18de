#include "detection/dist/mailbox.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

#include "common/error.h"

namespace frcnn {
namespace {

class MailboxCommunicator : public Communicator {
 public:
  MailboxCommunicator(Mailbox& mailbox, int ranks) : mailbox_(mailbox), ranks_(ranks) {}

  const char* name() const override { return "the rendezvous store"; }

  void sum(const at::Tensor& tensor) override {
    std::vector<std::string> terms =
        mailbox_.exchange({static_cast<const char*>(tensor.data_ptr()), tensor.nbytes()}, ranks_);
    tensor.zero_();
    for (std::string& term : terms) {
      if (term.size() != tensor.nbytes()) throw RunError("the ranks sum tensors of different sizes");
      tensor.add_(at::from_blob(term.data(), tensor.sizes(), tensor.options()));
    }
  }

 private:
  Mailbox& mailbox_;
  int ranks_;
};

}  // namespace

std::vector<std::string> Mailbox::exchange(std::string_view message, int senders) {
  // A rank's key holds the number of its message's parts, and is set after them.
  const std::vector<std::string> heads = keys_of_ranks(fmt::format("mail/{}", round_++), size_);
  const auto part_key = [&](int rank, size_t part) { return fmt::format("{}/{}", heads[rank], part); };
  std::vector<std::string> keys;
  for (size_t at = 0; at < message.size(); at += Store::kLargestValue) {
    keys.push_back(part_key(rank_, keys.size()));
    store_.set(keys.back(), message.substr(at, Store::kLargestValue));
  }
  store_.set(heads[rank_], std::to_string(keys.size()));
  keys.push_back(heads[rank_]);

  const std::vector<std::string> part_counts = store_.get_all(heads);
  // Every rank has posted in this round, so none still reads the previous one.
  for (const std::string& key : previous_keys_) store_.erase(key);
  previous_keys_ = std::move(keys);

  std::vector<std::string> messages(senders);
  for (int rank = 0; rank < senders; ++rank) {
    if (rank == rank_) {
      messages[rank] = message;
      continue;
    }
    for (size_t part = 0; part < std::stoul(part_counts[rank]); ++part) {
      messages[rank] += store_.get(part_key(rank, part));
    }
  }
  return messages;
}

std::unique_ptr<Communicator> make_mailbox_communicator(Mailbox& mailbox, int ranks) {
  return std::make_unique<MailboxCommunicator>(mailbox, ranks);
}

}  // namespace frcnn
