// The picture area: a live camera with a hand guide, or a dropped photo, with the found regions drawn over it.

import { h } from "./dom.js";

export class Stage {
  video = h("video", { autoplay: true, muted: true, playsInline: true, hidden: true });
  still = h("img", { alt: "The chosen photo", hidden: true, onerror: () => (this.still.hidden = true) });
  guide = h("img", { src: "console/guide.svg", alt: "", className: "guide" });
  overlay = h("canvas");
  hint = h("p", { className: "hint", role: "status" }, "Start the camera, or drop a photo here.");
  element = h("div", { className: "stage" }, this.video, this.still, this.guide, this.overlay, this.hint);

  get live() { return Boolean(this.video.srcObject); }

  async start(facingMode) {
    if (!navigator.mediaDevices) throw new Error("Browsers give the camera only over HTTPS or on localhost. Choose a photo instead.");
    this.stop();
    const wanted = { video: { facingMode, width: { ideal: 1280 }, height: { ideal: 960 } } };
    const stream = await navigator.mediaDevices.getUserMedia(wanted).catch(() => {
      throw new Error("The camera could not be opened. Allow it in the browser, or choose a photo instead.");
    });
    this.video.srcObject = stream;
    this.video.hidden = this.guide.hidden = false;
    this.still.hidden = true;
    this.element.classList.toggle("selfie", stream.getVideoTracks()[0].getSettings().facingMode !== "environment");
    await this.video.play();
  }

  stop() {
    this.video.srcObject?.getTracks().forEach(track => track.stop());
    this.video.srcObject = null;
    this.video.hidden = true;
    this.element.classList.remove("selfie");
    this.outline([]);
  }

  frame() {
    const canvas = h("canvas", { width: this.video.videoWidth, height: this.video.videoHeight });
    canvas.getContext("2d").drawImage(this.video, 0, 0);
    return new Promise(resolve => canvas.toBlob(resolve, "image/jpeg", 0.92));
  }

  async showPhoto(file) {
    this.stop();
    URL.revokeObjectURL(this.still.src);
    Object.assign(this.still, { src: URL.createObjectURL(file), hidden: false });
    this.guide.hidden = true;
    await this.still.decode().catch(() => {}); // the service reads formats that browsers cannot show
  }

  outline(regions) {
    const [width, height] = this.live ? [this.video.videoWidth, this.video.videoHeight] : [this.still.naturalWidth, this.still.naturalHeight];
    const [across, down] = [1000, (1000 * height) / width || 750];
    const pen = Object.assign(this.overlay, { width: across, height: down }).getContext("2d");
    Object.assign(pen, { strokeStyle: "#2dd4bf", lineWidth: 3, lineJoin: "round" });
    for (const region of regions) {
      pen.beginPath();
      for (const [x, y] of region.outline) pen.lineTo(x * across, y * down);
      pen.closePath();
      pen.stroke();
    }
    if (this.live) this.guide.hidden = regions.length > 0;
  }
}
