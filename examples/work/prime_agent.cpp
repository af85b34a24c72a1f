// An agent in C++: its records are the numbers up to 100,000, and each job tests one of them.
// The arguments are node settings, as KEY=VALUE.
#include <covey/node.h>

#include <atomic>
#include <iostream>
#include <thread>

namespace {

std::vector<covey::Job> next_numbers(const covey::Criteria& criteria, std::string_view last_key,
                                     std::size_t limit) {
  const int highest = std::stoi(criteria.parameters.at("highest"));
  std::vector<covey::Job> jobs;
  for (int n = std::stoi(std::string(last_key)) + 1; n <= highest && jobs.size() < limit; ++n) {
    jobs.push_back({std::to_string(n)});
  }
  return jobs;
}

bool is_prime(int number) {
  for (int divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return number > 1;
}

}  // namespace

int main(int argc, char** argv) {
  std::atomic<int> primes = 0;
  covey::NodeOptions options;
  options.settings = {{"store.url", "memory"},
                      {"agent.primes.firstKey", "0"},
                      {"agent.primes.parameter.highest", "100000"},
                      {"agent.primes.threads", "4"},
                      {"agent.primes.triggerOnStart", "false"}};
  for (const std::string setting : std::span(argv + 1, argc - 1)) {
    options.settings[setting.substr(0, setting.find('='))] = setting.substr(setting.find('=') + 1);
  }
  options.extensions.agents["primes"] = {.get_jobs = next_numbers,
                                         .execute_job =
                                             [&](const covey::Criteria&, const covey::Job& job) {
                                               if (is_prime(std::stoi(job.key))) ++primes;
                                             },
                                         .get_jobs_only_reads = true};

  covey::Node node(std::move(options));
  node.start();
  const std::int64_t ticket = node.agents().trigger("primes");
  while (node.agents().status("primes").served < ticket) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  std::cout << primes << " primes among " << node.agents().status("primes").done << " numbers\n";
}
