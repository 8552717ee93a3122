import { auditPage, galleriesPage, keysPage, peoplePage } from "./admin.js";
import { call, session } from "./api.js";
import { benchmarksPage } from "./benchmarks.js";
import { card, field, fill, form, guarded, h, note } from "./dom.js";
import { scanPage } from "./scan.js";

const EVERYONE = ["match", "enroll", "admin"];
const PAGES = {
  scan: ["Scan", scanPage, EVERYONE],
  people: ["People", peoplePage, ["enroll", "admin"]],
  galleries: ["Galleries", galleriesPage, ["admin"]],
  keys: ["Keys", keysPage, ["admin"]],
  audit: ["Audit", auditPage, ["admin"]],
  benchmarks: ["Benchmarks", benchmarksPage, ["admin"]],
};
const $ = selector => document.querySelector(selector);
let leaving = new AbortController();

function signInPage() {
  const key = h("input", { name: "key", type: "password", required: true, autocomplete: "current-password" });
  const signIn = values => {
    session.key = values.get("key").trim();
    return show();
  };
  const hint = note("The first start of the service writes an admin key to admin.key in its data folder, and prints where that is.");
  fill($("main"), h("div", { className: "narrow" }, card("Sign in", form("Sign in", signIn, field("Key", key, "grow")), hint)));
  key.focus();
}

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  if (location.hash.startsWith("#key=")) {
    session.key = location.hash.slice("#key=".length);
    history.replaceState(null, "", "#scan");
  }
  let me = null;
  try {
    me = session.key && (await call("GET", "key"));
  } catch (error) {
    if (error.problem?.status === 401) session.key = null;
    throw error;
  } finally {
    $("#sign-out").hidden = $("#gallery-choice").hidden = !me;
    if (!me) {
      fill($("nav"));
      signInPage();
    }
  }
  if (!me) return;
  const galleries = me.role === "admin" ? (await call("GET", "admin/galleries")).map(one => one.name) : me.galleries ?? [];
  if (signal.aborted) return;
  fill($("#galleries"), galleries.map(value => h("option", { value })));
  if (me.galleries && !galleries.includes(session.gallery)) $("#gallery").value = galleries[0];

  const allowed = Object.keys(PAGES).filter(name => PAGES[name][2].includes(me.role));
  const current = allowed.find(name => `#${name}` === location.hash) ?? "scan";
  fill($("nav"), allowed.map(name => h("a", { href: `#${name}`, ariaCurrent: name === current ? "page" : null }, PAGES[name][0])));
  const page = await PAGES[current][1]({ me, signal, reload: show });
  if (!signal.aborted) fill($("main"), page);
}

$("#gallery").onchange = window.onhashchange = guarded(show);
$("#sign-out").onclick = guarded(() => {
  session.key = null;
  return show();
});
guarded(show)();
