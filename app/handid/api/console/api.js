// Talks to the service. The key lives only as long as the browser tab.

export const session = {
  get key() { return sessionStorage.getItem("key"); },
  set key(value) { value ? sessionStorage.setItem("key", value) : sessionStorage.removeItem("key"); },
  get gallery() { return document.querySelector("#gallery").value || "default"; },
};

async function send(method, path, body) {
  const headers = { Authorization: `Bearer ${session.key}` };
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(path, { method, headers, body }).catch(() => {
    throw new Error("The service cannot be reached.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `The service answered ${response.status}.` }));
  throw Object.assign(new Error(problem.detail), { problem });
}

export async function call(method, path, body) {
  const response = await send(method, path, body);
  return response.status === 204 ? null : response.json();
}

export function upload(path, image, fields) {
  const body = new FormData();
  for (const [name, value] of Object.entries({ ...fields, image })) body.append(name, value);
  return call("POST", path, body);
}

export async function download(path, name) {
  const href = URL.createObjectURL(await (await send("GET", path)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}

export const query = values => `?${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;
