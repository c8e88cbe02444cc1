
// Asks the server again whenever the form changes. Only the latest answer is shown.
let latest = 0;

async function ask(form) {
  const query = new URLSearchParams(new FormData(form));
  const mine = ++latest;
  const place = document.getElementById("answer");
  history.replaceState(null, "", `/?${query}`);
  try {
    const page = await (await fetch(`/answer?${query}`)).text();
    if (mine === latest) place.innerHTML = page;
  } catch {
    place.textContent = "The server has stopped. Start tierline ui again, and reload this page.";
  }
}

for (const form of document.forms) {
  form.addEventListener("input", () => ask(form));
  form.addEventListener("submit", (event) => event.preventDefault());
}
