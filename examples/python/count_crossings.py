"""Tracks objects through a video, and counts those that cross a line.

pip install supervision trackers
python count_crossings.py best.safetensors street.mp4 --line 640 0 640 720 --out counted.mp4
"""

import argparse

import frcnn
import supervision as sv
from trackers import ByteTrackTracker


def main() -> None:
    parser = argparse.ArgumentParser(description="Counts the objects that cross a line.")
    parser.add_argument("model")
    parser.add_argument("video")
    parser.add_argument("--line", type=int, nargs=4, required=True, metavar=("X1", "Y1", "X2", "Y2"))
    parser.add_argument("--out", default="counted.mp4", help="the video with the tracks drawn on it")
    arguments = parser.parse_args()

    model = frcnn.Model(arguments.model)
    video = sv.VideoInfo.from_video_path(arguments.video)
    # The model's own threshold has already been applied, so every detection may start a track.
    tracker = ByteTrackTracker(
        frame_rate=video.fps,
        track_activation_threshold=model.min_score,
        high_conf_det_threshold=model.min_score,
    )
    line = sv.LineZone(sv.Point(*arguments.line[:2]), sv.Point(*arguments.line[2:]))
    boxes, traces, counter = sv.BoxAnnotator(), sv.TraceAnnotator(), sv.LineZoneAnnotator()

    with sv.VideoSink(arguments.out, video) as sink:
        for frame in sv.get_video_frames_generator(arguments.video):
            found = model.predict(frame[:, :, ::-1])  # supervision's frames are BGR.
            tracks = tracker.update(
                sv.Detections(found.boxes, confidence=found.scores, class_id=found.labels)
            )
            tracks = tracks[tracks.tracker_id >= 0]
            line.trigger(tracks)
            sink.write_frame(counter.annotate(traces.annotate(boxes.annotate(frame, tracks), tracks), line))

    for label, name in enumerate(model.classes):
        inward, outward = line.in_count_per_class.get(label, 0), line.out_count_per_class.get(label, 0)
        print(f"{name}: {inward} in, {outward} out")


if __name__ == "__main__":
    main()
