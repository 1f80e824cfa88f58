#include "driver/session.h"

#include <atomic>

#include "api/boundary.h"

namespace graphkiln {

struct [[gnu::visibility("hidden")]] Session::Impl {
  Impl(Model held, const std::map<std::string, std::string>& state)
      : model(std::move(held)),
        session(detail::Access::unwrap(model).model, state),
        outputs(to_public(session.outputs())) {}

  Values use(const RunOptions& limits, const std::function<Values()>& work) {
    return detail::Access::unwrap(model).within(limits, [&] {
      if (is_busy.exchange(true))
        kiln::fail("another thread is using this session; give each its own");
      const std::unique_ptr<Impl, void (*)(Impl*)> in_use(
          this, [](Impl* self) { self->is_busy = false; });
      return work();
    });
  }

  Model model;
  kiln::driver::Session session;
  std::vector<Port> outputs;
  std::atomic<bool> is_busy = false;
};

Session Model::session(const std::map<std::string, std::string>& state) const {
  std::shared_ptr<Session::Impl> session;
  impl_->within({}, [&] {  // since it may compile
    session = std::make_shared<Session::Impl>(*this, state);
    return Values();
  });
  return Session(std::move(session));
}

Session::Session(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Values Session::run(const Values& inputs, const RunOptions& options) {
  kiln::driver::Session& session = impl_->session;
  const auto& model = detail::Access::unwrap(impl_->model);
  return impl_->use(options, [&] {
    model.reject_constants(inputs);
    const kiln::driver::Location location = location_of(inputs, {}, options.stream);
    const auto is_state = [&](size_t input) { return session.is_state_input(input); };
    const Values all =
        named(impl_->outputs, session.run(in_order(session.inputs(), inputs, is_state), location));
    Values results;
    for (size_t i = 0; i < all.size(); ++i) {
      if (!session.is_state_output(i)) results.add(impl_->outputs[i].name, all.at(i));
    }
    return results;
  });
}

Values Session::state() const {
  return impl_->use({}, [&] {
    const kiln::RunAccounting accounting;
    Values copies;
    for (auto& [name, tensor] : impl_->session.state())
      copies.add(name, detail::Access::wrap(std::move(tensor)));
    return copies;
  });
}

void Session::reset() {
  impl_->use({}, [&] {
    impl_->session.reset();
    return Values();
  });
}

}  // namespace graphkiln
