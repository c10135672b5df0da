// Asking for a password.

import { signIn } from "../api.js";
import { h, render } from "../dom.js";
import { failure, field, input } from "../parts/widgets.js";

/** @param {() => void} enter */
export function signInPage(enter) {
  const user = input({ name: "user", autocomplete: "username", placeholder: "default" });
  const password = input({ name: "password", type: "password", autocomplete: "current-password" });
  const outcome = h("div");
  const form = h(
    "form",
    { class: "card" },
    h("h1", { class: "brand" }, h("img", { src: "logo.svg", alt: "" }), "Sign in to levee"),
    h("p", { class: "dim" }, "The console can do what this user may, and no more."),
    field("User", user, "Leave it empty if the server has only a password."),
    field("Password", password),
    outcome,
    h("button", { class: "primary" }, "Sign in"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    signIn(user.value.trim(), password.value).then(enter, (error) =>
      render(outcome, failure(error)),
    );
  };
  return h("main", { class: "sign-in" }, form);
}
